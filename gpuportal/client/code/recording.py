"""From a job's terms to the code version that the portal stores."""

import base64
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from gpuportal import limits
from gpuportal.client.connection import Connection, Json
from gpuportal.client.errors import Invalid, NotFound

from . import git, snapshots
from .differences import differences_in
from .listing import File, files_in, named_in


def record_code(portal: Connection, terms: Json, *, snapshot: bool) -> int | None:
    """Return the version's id. Only a job that asks for a snapshot is refused for the lack of one."""
    try:
        version = read_code(terms, snapshot=snapshot, warn=portal.warn)
        return portal.post("code-versions/", version)["id"] if version else None
    except NotFound:
        if snapshot:
            raise Invalid("This portal is too old to take a snapshot.") from None
    except Invalid as refusal:
        if snapshot:
            raise
        portal.warn(f"The job's code is not recorded. {refusal}")
    return None


def read_code(terms: Json, *, snapshot: bool, warn: Callable[[str], None]) -> Json | None:
    """The body for the API, or None if this machine has no code that is the job's."""
    try:
        return _read_code(terms, snapshot, warn)
    except OSError as error:
        raise Invalid(
            f"Cannot read {error.filename or 'the present directory'}: {error.strerror}."
        ) from error


def _read_code(terms: Json, snapshot: bool, warn: Callable[[str], None]) -> Json | None:
    folder = Path(os.path.expanduser(terms.get("working_directory") or "."))  # noqa: PTH111 (it never raises)
    if not os.path.isdir(folder):  # noqa: PTH112 (one that cannot be entered is the cluster's too)
        if not snapshot:
            return None
        folder = Path()
    folder = folder.resolve()
    repository = git.top_of(folder)
    if not (repository or snapshot or terms.get("working_directory")):
        return None  # an image's job, submitted from anywhere

    top = repository or folder
    files = files_in(top, has_git=bool(repository), named=named_in(terms.get("command", ""), top, folder))
    version: Json = {"folder": str(top), "subfolder": "/".join(folder.relative_to(top).parts)}
    if repository:
        version["commit"] = git.commit_of(top)
        version["branch"] = git.line(top, "symbolic-ref", "--short", "--quiet", "HEAD")
        version |= differences_in(top, files, has_commit=bool(version["commit"]))

    if too_much := _why_too_much(top, files):
        if snapshot or not version.get("commit"):
            raise Invalid(too_much)
        return version  # a node then compares the commit
    # Each is read once, so that its hash and its copy agree even if it is being edited.
    code = {file.path: (top / file.path).read_bytes() for file in files if file.is_code}
    version["files"] = {path: hashlib.sha256(content).hexdigest() for path, content in code.items()}
    if snapshot:
        if not code:
            raise Invalid(f"There is no code in {top} to take a snapshot of.")
        snapshots.check_stays_inside(terms.get("command", ""), top, folder, code)
        version["snapshot"] = base64.b64encode(snapshots.pack(top, files, code, warn)).decode()
    return version if code or version.get("commit") else None


def _why_too_much(top: Path, files: Sequence[File]) -> str:
    sizes = [file.size for file in files if file.is_code]
    if len(sizes) <= limits.CODE_FILES and sum(sizes) <= limits.CODE_BYTES:
        return ""
    most = f"{limits.CODE_FILES:,} files or {limits.format_bytes(limits.CODE_BYTES)}"
    return f"The code in {top} is over the limit of {most}."
