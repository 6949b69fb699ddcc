"""Prepares for isolated mode, where root keeps the dispatch worker and a service user runs the rest."""

import os
import pwd
import sys
from fnmatch import fnmatch
from pathlib import Path

from django.core.management import CommandError

from scheduling.backends import registry

from .children import CODE_DIR
from .installation import Installation

# The local backend looks after the owners in `local`, and the demo is never isolated.
NOT_HANDED_OVER = [*registry.on_portal_host(), "demo"]
PORTAL_FILES = [
    "secret_key",
    "portal.sqlite3*",
    "before-restore-*",
    "port",
    "queue",
    "beat*",
    *registry.KINDS,
    "lost+found",
    *NOT_HANDED_OVER,
]


def find_service_user(name: str) -> pwd.struct_passwd:
    if os.geteuid() != 0:
        raise CommandError("GPUPORTAL_JOB_MODE=isolated needs root, to run each job as its owner. Use sudo.")
    if not name:
        raise CommandError("Set GPUPORTAL_SERVICE_USER to the Unix account that the web server is to run as.")
    try:
        user = pwd.getpwnam(name)
    except KeyError:
        raise CommandError(
            f"GPUPORTAL_SERVICE_USER is {name}, but there is no such Unix account. "
            f"Create it with: useradd --system {name}"
        ) from None
    if user.pw_uid == 0 or name == "nobody":
        raise CommandError(f"GPUPORTAL_SERVICE_USER must be an account for the portal alone, not {name}.")
    return user


def hand_over_data_folder(data_dir: Path, user: pwd.struct_passwd) -> None:
    if data_dir.stat().st_uid != user.pw_uid:
        _refuse_foreign_files(data_dir, user)
    # fwalk follows no link, even one that is swapped in while we walk.
    for folder, subfolders, files, descriptor in os.fwalk(data_dir):
        if folder == str(data_dir):
            subfolders[:] = [name for name in subfolders if name not in NOT_HANDED_OVER]
        os.fchown(descriptor, user.pw_uid, user.pw_gid)
        for name in files:
            if os.lstat(name, dir_fd=descriptor).st_nlink == 1:
                os.chown(name, user.pw_uid, user.pw_gid, dir_fd=descriptor, follow_symlinks=False)
    data_dir.chmod(0o700)


def check_reach(installation: Installation, user: pwd.struct_passwd) -> None:
    """Try it as the service user, since any folder on the way may be closed to them."""
    try:
        trial = installation.python("-c", "import django, gpuportal.settings").run()
        problem = trial.stderr.strip().rpartition("\n")[2] if trial.returncode else ""
    except OSError as error:
        problem = str(error)
    if problem:
        raise CommandError(
            f"GPUPORTAL_SERVICE_USER ({user.pw_name}) must be able to reach Python "
            f"({Path(sys.executable).resolve()}), the portal's code ({CODE_DIR}) and GPUPORTAL_DATA_DIR "
            f"({installation.data_dir}). Move whichever is inside a private folder. The error was: {problem}"
        )


def _refuse_foreign_files(data_dir: Path, user: pwd.struct_passwd) -> None:
    """A mistyped GPUPORTAL_DATA_DIR must not give away somebody's folder."""
    for path in sorted(data_dir.iterdir()):
        if not any(fnmatch(path.name, pattern) for pattern in PORTAL_FILES):
            raise CommandError(
                f"GPUPORTAL_DATA_DIR holds {path}, which is not the portal's. "
                f"If it is the right folder, run: chown {user.pw_name}: {data_dir}"
            )
