"""The processes of one run: a shell for each rank, and all that descends from them."""

import ctypes
import os
import selectors
import signal
import time

from .cgroups import Cgroup
from .logs import LogWriter
from .order import Order, RankOrder
from .processes import Process, ProcessTree
from .spawn import spawn

PR_SET_CHILD_SUBREAPER = 36
PIPE_READ_BYTES = 1024 * 1024  # all that a pipe can hold


class Gang:
    def __init__(self) -> None:
        _adopt_orphans()
        self._outputs = selectors.DefaultSelector()
        self._shells: list[int] = []
        self.cgroups: list[Cgroup] = []  # by rank, if the run is confined
        self._exit_codes: dict[int, int] = {}  # by shell, in the order of their ends
        self.has_processes = False

    @property
    def shells_ended(self) -> bool:
        return len(self._exit_codes) == len(self._shells)

    @property
    def exit_code(self) -> int:
        """That of the first rank to fail, or 0."""
        return next((code for code in self._exit_codes.values() if code), 0)

    @property
    def first_failed_rank(self) -> int | None:
        return next((self._shells.index(pid) for pid, code in self._exit_codes.items() if code), None)

    def start_rank(self, order: Order, rank: RankOrder, log: LogWriter, scope: Cgroup | None) -> None:
        cgroup = None
        if scope:
            cgroup = scope.child(f"rank-{len(self._shells)}")
            cgroup.limit_memory(rank.memory_mb)
            self.cgroups.append(cgroup)
        pid, output = spawn(order, rank, cgroup)
        self._shells.append(pid)
        self._outputs.register(output, selectors.EVENT_READ, log)
        self.has_processes = True

    def processes(self) -> list[Process]:
        tree = ProcessTree()
        return tree.walk(tree.children(os.getpid()))

    def tend(self, seconds: float) -> None:
        """Copy output to the logs for a while, then take note of what has ended."""
        until = time.monotonic() + seconds
        while (remaining := until - time.monotonic()) > 0:
            self._copy_output(remaining)
        self._reap()

    def receivers(self, signal_number: int, *, spares_shells: bool) -> list[Process]:
        """Every process, except that a program with a handler answers for its own children.

        A data loader's workers would die of the signal, and take down the trainer that is trying to save.
        """
        tree = ProcessTree()
        found = tree.walk(
            tree.children(os.getpid()),
            stop_at=lambda process: process.handles(signal_number) and not process.is_shell(),
        )
        return [process for process in found if not (spares_shells and process.pid in self._shells)]

    def kill(self) -> None:
        """Return only when no process is left."""
        for cgroup in self.cgroups:
            cgroup.kill()
        self._reap()
        while self.has_processes:
            for process in self.processes():
                process.send(signal.SIGKILL)
            self.tend(0.02)
        self._copy_output(0)

    def _copy_output(self, timeout: float) -> None:
        for pipe, _ in self._outputs.select(timeout):
            if output := os.read(pipe.fd, PIPE_READ_BYTES):
                pipe.data.write(output)
            else:
                self._outputs.unregister(pipe.fd)
                os.close(pipe.fd)

    def _reap(self) -> None:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                self._note_exit(*ended)
            self.has_processes = True
        except ChildProcessError:
            self.has_processes = False

    def _note_exit(self, pid: int, status: int) -> None:
        if pid in self._shells and pid not in self._exit_codes:
            code = os.waitstatus_to_exitcode(status)
            self._exit_codes[pid] = 128 - code if code < 0 else code


def _adopt_orphans() -> None:
    """Become the parent of any descendant that loses its own, so that no daemon can slip away."""
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))) != 0:
        raise OSError(ctypes.get_errno(), "Cannot become a subreaper")
