"""Starts one rank's shell. The job's directory and variables take effect only once root is given up."""

import os
import signal
from typing import NoReturn

from .cgroups import Cgroup
from .order import JOB_FOLDER_DESCRIPTOR, Order, RankOrder, UnixUser


class SpawnError(Exception):
    """The shell did not start. The message is for the job's owner."""


def spawn(order: Order, rank: RankOrder, cgroup: Cgroup | None) -> tuple[int, int]:
    """Return the shell's pid and the pipe that carries its output."""
    output, job_output = os.pipe()
    errors, job_errors = os.pipe()
    if order.user.uid != os.geteuid():
        os.fchown(job_output, order.user.uid, order.user.gid)  # or it could not open /dev/stdout

    pid = os.fork()
    if pid == 0:
        try:
            if cgroup:
                cgroup.join()
            _become_shell(order, rank, job_output)
        except Exception as error:
            os.write(job_errors, str(error).encode(errors="replace"))
        finally:
            os._exit(127)

    os.close(job_output)
    os.close(job_errors)
    # A successful exec closes this pipe with nothing in it.
    with os.fdopen(errors) as pipe:
        if message := pipe.read():
            raise SpawnError(message)
    return pid, output


def _become_shell(order: Order, rank: RankOrder, output: int) -> NoReturn:
    os.setsid()
    os.dup2(output, 1)
    os.dup2(output, 2)
    _restore_default_signals()
    if order.folder_to_hand_over:
        os.dup2(os.open(order.folder_to_hand_over, os.O_PATH), JOB_FOLDER_DESCRIPTOR)
    _switch_to(order.user)

    try:
        os.chdir(order.working_directory)
    except OSError as error:
        raise SpawnError(
            f"{order.user.name} cannot enter the working directory: {error.strerror}."
        ) from error
    try:
        os.execve("/bin/sh", ["sh", "-c", "--", order.command], rank.environment)
    except OSError as error:
        raise SpawnError(f"The shell could not be started: {error.strerror}.") from error


def _restore_default_signals() -> None:
    # What Python or the portal ignores would stay ignored, and a shell cannot even trap it then.
    for number in set(signal.Signals) - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _switch_to(user: UnixUser) -> None:
    if user.uid != os.geteuid():
        os.setgroups(user.groups)
        os.setresgid(user.gid, user.gid, user.gid)
        os.setresuid(user.uid, user.uid, user.uid)
