"""What the dispatcher needs from whatever runs the jobs. Every call can be repeated safely."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Protocol


class BackendError(Exception):
    """The backend could not be reached or gave no clear answer. Its state is unknown, not empty."""


class LaunchRefused(Exception):
    """The run cannot start as asked, and nothing of it is running. The message is for its owner."""


@dataclass(frozen=True)
class GpuReport:
    index: int
    uuid: str
    model: str
    virtual: bool = False
    healthy: bool = True
    # Names a process on the GPU that belongs to no run, such as "alice (pid 4242)".
    outside_holder: str = ""


@dataclass(frozen=True)
class NodeReport:
    name: str
    gpus: Sequence[GpuReport]
    cpus: int
    memory_mb: int
    labels: frozenset[str] = frozenset()
    switch: str = ""
    reachable: bool = True


class RunState(StrEnum):
    STARTING = "starting"
    RUNNING = "running"
    # The states below mean that no process of the run is left.
    EXITED = "exited"
    FAILED_TO_START = "failed_to_start"
    LOST = "lost"  # it ended without an exit code, as when its node restarts


@dataclass(frozen=True)
class RunReport:
    state: RunState
    # When its last process ended. For a lost run, when it was last known to be alive.
    ended_at: datetime | None = None
    # As a shell reports it: 128 + N after signal N. For a gang, that of the first rank to fail.
    exit_code: int | None = None
    # Whether the notice reached it before it ended.
    noticed: bool = False
    wrote_done_file: bool = False
    # Whether the job's checkpoint folder changed during the run. None if the backend cannot tell.
    saved: bool | None = None
    # What went wrong and on which node, for a failed start or a lost run.
    error: str = ""
    failed_node: str = ""


@dataclass(frozen=True)
class Observation:
    nodes: Sequence[NodeReport]
    # By run key. A run that the backend has never been given is left out.
    runs: Mapping[str, RunReport]


@dataclass(frozen=True)
class Rank:
    node: str
    gpu_uuids: Sequence[str]


@dataclass(frozen=True)
class Launch:
    # Unique to the run, and made of letters, digits and dashes.
    key: str
    # The same for all runs of a job, and of the same alphabet.
    job_key: str
    # 1 for a job's first run.
    run_number: int
    # A line for the shell, run once on each node.
    command: str
    # Empty for a folder that the backend provides, the same for all runs of the job.
    working_directory: str
    environment: Mapping[str, str]
    ranks: Sequence[Rank]
    # The owner's Unix account, or empty if they have none.
    unix_account: str
    # One of the portal's own demonstration jobs, which never run as root.
    built_in: bool = False


@dataclass(frozen=True)
class Notice:
    key: str
    # A name such as "SIGTERM", or empty for the notice file alone.
    signal: str
    kill_at: datetime


@dataclass(frozen=True)
class LogChunk:
    text: str
    # Byte offsets of this text in the log. Ask from `end` to get what follows.
    start: int
    end: int


class Backend(Protocol):
    def observe(self, run_keys: Collection[str]) -> Observation:
        """Report every node, and those of the given runs that the backend knows."""

    def start(self, launch: Launch) -> None:
        """Start all ranks or none. A key that was ever started or stopped is never started again."""

    def stop(self, notice: Notice) -> None:
        """Give the notice once, and kill whatever is left at `kill_at`. A repeat may only shorten that.

        A run that never started is from then on reported as having failed to start.
        """

    def folder_of(self, job_key: str) -> str:
        """Where a job's owner finds its checkpoints and results. Asks nothing of the cluster."""

    def read_log(self, key: str, *, rank: int = 0, start: int | None = None, limit: int = 65536) -> LogChunk:
        """Read up to `limit` bytes from `start`, or the last `limit` bytes. No log reads as empty."""
