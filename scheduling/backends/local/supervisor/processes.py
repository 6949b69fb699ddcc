"""This machine's processes, read from /proc."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PROC = Path("/proc")
SHELLS = {"sh", "dash", "bash", "zsh", "ksh", "ash", "busybox", "csh", "tcsh", "fish"}


class Process(NamedTuple):
    """A pid is reused, but within one boot never with the same start time."""

    pid: int
    started_tick: int

    def is_alive(self) -> bool:
        return find(self.pid) == self

    def send(self, signal_number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if self.is_alive():
                os.kill(self.pid, signal_number)

    def handles(self, signal_number: int) -> bool:
        return self._is_in_mask("SigCgt", signal_number)

    def would_feel(self, signal_number: int) -> bool:
        return not self._is_in_mask("SigIgn", signal_number) and self.is_alive()

    def is_shell(self) -> bool:
        try:
            return (PROC / str(self.pid) / "exe").readlink().name in SHELLS
        except OSError:
            return False

    def uid(self) -> int | None:
        uid = self._status_field("Uid")
        return int(uid) if uid else None

    def arguments(self) -> list[str]:
        return _read(self.pid, "cmdline").split("\0")[:-1]

    def has_variable(self, name: str, value: str) -> bool:
        return f"{name}={value}" in _read(self.pid, "environ").split("\0")

    def _is_in_mask(self, name: str, signal_number: int) -> bool:
        return bool(int(self._status_field(name) or "0", 16) >> (signal_number - 1) & 1)

    def _status_field(self, name: str) -> str | None:
        for line in _read(self.pid, "status").split("\n"):
            if line.startswith(f"{name}:"):
                return line.split()[1]
        return None


class _Stat(NamedTuple):
    process: Process
    parent_pid: int
    ended: bool


class ProcessTree:
    """Who was whose child at about one moment."""

    def __init__(self) -> None:
        pids = (int(entry.name) for entry in PROC.iterdir() if entry.name.isdigit())
        self._stats = {pid: stat for pid in pids if (stat := _stat(pid))}
        self._children: dict[int, list[Process]] = defaultdict(list)
        for stat in self._stats.values():
            self._children[stat.parent_pid].append(stat.process)

    def living(self) -> list[Process]:
        return [stat.process for stat in self._stats.values() if not stat.ended]

    def children(self, pid: int) -> list[Process]:
        return self._children[pid]

    def walk(
        self, roots: Iterable[Process], *, stop_at: Callable[[Process], bool] = lambda _: False
    ) -> list[Process]:
        """The roots and their descendants, parents first, leaving out those below any `stop_at`."""
        found = list(roots)
        seen = set(found)
        for process in found:
            if not stop_at(process):
                children = [child for child in self.children(process.pid) if child not in seen]
                seen.update(children)
                found.extend(children)
        return found

    def lineage(self, pid: int) -> list[Process]:
        """A process and then its ancestors. Empty if it cannot be seen."""
        lineage: list[Process] = []
        while (stat := self._stats.get(pid)) and stat.process not in lineage:
            lineage.append(stat.process)
            pid = stat.parent_pid
        return lineage


def find(pid: int) -> Process | None:
    stat = _stat(pid)
    return stat.process if stat and not stat.ended else None


def boot_id() -> str:
    return (PROC / "sys/kernel/random/boot_id").read_text().strip()


def _stat(pid: int) -> _Stat | None:
    # The fields are those of proc_pid_stat(5), counted from after the name, which may hold anything.
    fields = _read(pid, "stat").rpartition(")")[2].split()
    if not fields:
        return None
    state, parent_pid, threads, started_tick = fields[0], int(fields[1]), int(fields[17]), int(fields[19])
    # A zombie's other threads may still be running, and holding a GPU.
    return _Stat(Process(pid, started_tick), parent_pid, ended=state in "ZX" and threads <= 1)


def _read(pid: int, name: str) -> str:
    try:
        # Every cycle reads every process, and a Path would double the cost.
        with open(f"{PROC}/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            return os.fsdecode(file.read())
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return ""
