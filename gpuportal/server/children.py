"""Starts Python programs that cannot outlive the process that started them."""

import ctypes
import os
import pwd
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import gpuportal

CODE_DIR = Path(gpuportal.__file__).resolve().parent.parent
PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Child:
    # For the Python that we are running on.
    arguments: Sequence[str]
    environment: Mapping[str, str]
    # None to stay who we are.
    user: pwd.struct_passwd | None = None
    niceness: int = 0
    pass_fds: Sequence[int] = ()

    def start(self, *, stdout: int | None = None, stderr: int | None = None) -> subprocess.Popen[str]:
        parent_pid = os.getpid()

        def prepare() -> None:
            os.nice(self.niceness)
            die_with_parent(parent_pid)

        user = self.user
        identity = {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name} if user else {}
        return subprocess.Popen(
            [sys.executable, *self.arguments],
            cwd=CODE_DIR,
            env={**self.environment, **identity},
            user=user.pw_uid if user else None,
            group=user.pw_gid if user else None,
            extra_groups=os.getgrouplist(user.pw_name, user.pw_gid) if user else None,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            text=True,
            pass_fds=self.pass_fds,
            start_new_session=True,  # Ctrl-C reaches only us, and we stop the children in good order
            preexec_fn=prepare,
        )

    def run(self) -> subprocess.CompletedProcess[str]:
        process = self.start(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        try:
            stdout, stderr = process.communicate()
        finally:
            process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def die_with_parent(parent_pid: int) -> None:
    """Have the kernel kill this process when its parent ends, however that happens. Forks are not bound."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent_pid:  # it already has
        os._exit(1)
