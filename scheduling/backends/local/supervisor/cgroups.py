"""The kernel's cgroups, version 2: a set of processes that none of them can leave, and its limits."""

import os
from contextlib import suppress
from pathlib import Path

from .processes import Process, find


class Cgroup:
    def __init__(self, path: Path) -> None:
        self.path = path

    def child(self, name: str) -> "Cgroup":
        (self.path / name).mkdir()
        return Cgroup(self.path / name)

    def join(self) -> None:
        self.set("cgroup.procs", os.getpid())

    def set(self, name: str, value: int | str) -> None:
        (self.path / name).write_text(str(value))

    def limit_memory(self, megabytes: int) -> None:
        self.set("memory.max", megabytes * 2**20)
        # All of it dies together. A trainer that has lost one worker would hang, or fail with no reason.
        self.set("memory.oom.group", 1)
        # Swapping instead would slow the whole machine. A kernel without swap has no such file.
        if (self.path / "memory.swap.max").exists():
            self.set("memory.swap.max", 0)

    def has_had(self, memory_event: str) -> bool:
        counts = dict(line.split() for line in _read(self.path / "memory.events").splitlines())
        return counts.get(memory_event, "0") != "0"

    def processes(self) -> list[Process]:
        """With those of its children. Empty once it is gone."""
        lists = (_read(Path(folder, "cgroup.procs")) for folder, _, _ in os.walk(self.path))
        return [process for pids in lists for pid in pids.split() if (process := find(int(pid)))]

    def kill(self) -> None:
        """In one step, which no fork can outrun. Linux before 5.14 cannot, so signal each process too."""
        with suppress(OSError):
            self.set("cgroup.kill", 1)


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:  # systemd removes a cgroup as soon as it is empty
        return ""
