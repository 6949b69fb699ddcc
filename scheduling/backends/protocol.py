"""What the dispatcher needs from whatever runs the jobs. Every call can be repeated safely."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Protocol

from .submissions import Intake, Submission


class BackendError(Exception):
    """The backend could not be reached or gave no clear answer. Its state is unknown, not empty."""


class LaunchRefused(Exception):
    """The run cannot start as asked, and nothing of it is running. The message is for its owner."""


class LaunchPutOff(LaunchRefused):
    """A limit of the engine's has no room for the run now. The message is the engine's reason."""


# What a backend is told


@dataclass(frozen=True)
class RunRef:
    """All that a backend needs to find a run again, so that it need keep no records of its own."""

    # Unique to the run, and made of lower-case letters, digits and dashes.
    key: str
    # The same for all runs of a job, and of the same alphabet.
    job_key: str
    # The owner's Unix account, or empty if they have none.
    unix_account: str
    ranks: int
    # When the dispatcher decided to start it.
    decided_at: datetime
    # As last reported: see RunReport.
    engine_run: str = ""
    # Only for a job that was submitted to the engine itself: its id there, and the file that it logs to.
    submission_id: str = ""
    log_path: str = ""
    # The dispatcher has decided to stop it, though the order may not have arrived.
    is_stopping: bool = False
    # Tells that job from others with its id: see stamps.py.
    submission_stamp: str = ""


@dataclass(frozen=True)
class Rank:
    node: str
    # Empty for a CPU job, which must then see no GPU.
    gpu_uuids: Sequence[str]
    # For all of the rank together.
    cpus: int = 0
    memory_mb: int = 0
    address: str = ""


@dataclass(frozen=True)
class Leeway:
    """The engine chooses the run's nodes, as soon as it has any, and before it serves its own jobs."""

    excluded_nodes: Sequence[str]
    # It must be able to run for this long before a reservation of the engine's.
    shortest_s: int


@dataclass(frozen=True)
class Launch:
    run: RunRef
    # 1 for a job's first run.
    run_number: int
    # A line for the shell, run once on each node.
    command: str
    # Empty for a folder that the backend provides, the same for all runs of the job.
    working_directory: str
    environment: Mapping[str, str]
    ranks: Sequence[Rank]
    # The container image, where the backend runs containers.
    image: str = ""
    # One of the portal's own demonstration jobs, which never run as root.
    built_in: bool = False
    # Its owner is to be let in: see entrances.py.
    is_session: bool = False
    # Whether the ranks' CPUs are what the job asked for, and not its proportion of the node's.
    asked_for_cpus: bool = False
    asked_for_memory: bool = False
    # As in a Notice, for a backend that must give one by itself.
    notice_signal: str = "SIGTERM"
    # What the engine calls the job's project.
    account: str = ""
    # Only for a backend that reports an `EngineSide`. The ranks' nodes are then mere examples.
    leeway: Leeway | None = None
    # It was submitted to several of the engine's queues, and is to run in this cluster's.
    has_other_queues: bool = False


@dataclass(frozen=True)
class Notice:
    run: RunRef
    # A name such as "SIGTERM", or empty for the notice file alone.
    signal: str
    kill_at: datetime
    # The job has saved before, or is known to watch the notice file. So only its done file makes a finish.
    needs_done_file: bool = False


# What a backend reports


@dataclass(frozen=True)
class GpuReport:
    index: int
    # An engine that does not tell gets a name made of the node's and the index.
    uuid: str
    model: str
    virtual: bool = False
    healthy: bool = True
    # Names work on the GPU that belongs to no run, such as "alice (pid 4242)".
    outside_holder: str = ""


@dataclass(frozen=True)
class NodeReport:
    name: str
    gpus: Sequence[GpuReport]
    # What the portal's runs may use together: the node's own, less what outside work holds.
    cpus: int
    memory_mb: int
    labels: frozenset[str] = frozenset()
    switch: str = ""
    # False when the node is down or silent.
    reachable: bool = True
    # Why the engine starts nothing new there, though what runs carries on: drained or cordoned.
    closed_because: str = ""
    # Where other nodes reach it, if not by its name.
    address: str = ""
    # What outside work holds for now, and `cpus` and `memory_mb` therefore lack.
    outside_cpus: int = 0
    outside_memory_mb: int = 0
    # When the engine has it reserved for others: the start and end of each window, in Unix seconds.
    reserved: Sequence[tuple[int, int]] = ()
    # The engine gives out CPUs in multiples of this.
    threads_per_core: int = 1


class RunState(StrEnum):
    STARTING = "starting"  # not every rank has started yet
    RUNNING = "running"
    # The states below mean that no process of the run is left.
    EXITED = "exited"
    FAILED_TO_START = "failed_to_start"
    LOST = "lost"  # it ended without an exit code, as when its node restarts


class Intervention(StrEnum):
    """How a run was ended through the engine, without the portal."""

    CANCELLED = "cancelled"
    REQUEUED = "requeued"
    TIMED_OUT = "timed_out"


@dataclass(frozen=True)
class RunReport:
    state: RunState
    # When its last process ended. For a lost run, when it was last known to be alive.
    ended_at: datetime | None = None
    # As a shell reports it: 128 + N after signal N. For a gang, that of the first rank to fail.
    exit_code: int | None = None
    # Whether the notice reached it before it ended. None if the backend cannot tell.
    noticed: bool | None = False
    # Whether the notice's signal can have changed what the job did: a process caught it, or died of it.
    # False if none was sent, or the job ignored it. None if the backend cannot tell.
    felt_signal: bool | None = None
    wrote_done_file: bool = False
    # For a run that exited: its own files say that all of a rank's processes were sent SIGTERM, as when a
    # node shuts down. A job can fake that. Where the engine knows of a shutdown, report the run as lost.
    shut_down: bool = False
    # Whether the job's checkpoint folder has changed during the run. None if the backend cannot tell.
    saved: bool | None = None
    # What went wrong, for a failed start or a lost run. For a run that is still starting, what it waits for.
    error: str = ""
    # Where that happened or, after an exit code, where the first rank failed.
    failed_node: str = ""
    intervention: Intervention | None = None
    # For a run that is still starting: it is getting there, as while its image is being pulled.
    is_progressing: bool = False
    # For a run that is still starting: the engine finds nothing wrong with it, and only makes it wait.
    is_kept_waiting: bool = False
    # The engine's reason, if that is a rule of its own and so will not pass in a moment.
    held_back_by: str = ""
    # That reason is an administrator's hold.
    is_on_hold: bool = False
    # The engine has judged it by all of its rules, and would start it if its nodes had room.
    lacks_only_gpus: bool = False
    # When the run got its GPUs, by the backend's own record.
    started_at: datetime | None = None

    # The rest is for engines. What it calls this run, in at most 100 characters.
    engine_run: str = ""
    # The number that people know it by in the engine's queue, which it has even while it waits.
    engine_id: str = ""
    # Its nodes, in the engine's order, once it has any.
    nodes: Sequence[str] = ()
    # The indices of the run's GPUs by node, where the engine chooses them and tells.
    gpus: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # Where a job that was submitted to the engine itself writes its output.
    log_path: str = ""


@dataclass(frozen=True)
class OutsideReport:
    """Work that holds GPUs, or lately did, and that the portal did not start."""

    # The same in every observation, shared with no other live work, and at most 100 characters.
    key: str
    # For people: "job 1234", "pod train-0" or "pid 4242".
    name: str
    # Its Unix account, or what else the engine knows it by.
    owner: str
    # The engine's account or namespace, which may name a project.
    account: str
    gpus: int
    nodes: Sequence[str]
    # None if the backend cannot tell, and it counts from when it is first seen.
    started_at: datetime | None = None
    # Work that is no longer reported has ended too.
    ended_at: datetime | None = None
    # For a job of a governed queue that the engine started by itself, and how that run stands.
    submission: Submission | None = None
    run: RunReport | None = None
    # When the engine will end it at its time limit. None if it has none, or has ended.
    ends_by: datetime | None = None
    # If it was started as one of the portal's runs: that run's key. After a restore the database may lack it.
    run_key: str = ""


@dataclass(frozen=True)
class Observation:
    nodes: Sequence[NodeReport]
    # By run key. A run that the backend has never been given is left out.
    runs: Mapping[str, RunReport]
    outside: Sequence[OutsideReport] = ()
    # Only from a backend that people can submit to directly.
    intake: Intake | None = None


@dataclass(frozen=True)
class LogChunk:
    text: str
    # Byte offsets of this text in the log. Ask from `end` to get what follows.
    start: int
    end: int
    # The bytes between them. The text cannot be cut at an offset, since it replaces what is not UTF-8.
    output: bytes = field(default=b"", compare=False, repr=False)


@dataclass(frozen=True)
class FilesReport:
    """What came of measuring or removing something that an ended job has left."""

    size_bytes: int = 0
    # Why it failed, for the job's owner.
    problem: str = ""


class Severity(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"  # the cluster cannot be used as asked


@dataclass(frozen=True)
class Finding:
    """One line of a connection check. Unless all is well, it says what to do."""

    severity: Severity
    text: str


class Backend(Protocol):
    def check(self, *, governed: bool) -> Sequence[Finding]:
        """Try all that watching, or governing, needs. It changes nothing, and never raises."""

    def observe(self, runs: Collection[RunRef], *, since: datetime | None = None) -> Observation:
        """Report every node, all outside work, and those of the given runs that the backend knows.

        `since` is the last observation, so that an engine with a history can tell what ended meanwhile.
        Only the dispatcher gives it, so a backend may then keep watching between calls.
        With no runs given it changes nothing.
        """

    def start(self, launch: Launch) -> None:
        """Start all ranks or none. A key that was ever started or stopped is never started again."""

    def stop(self, notice: Notice) -> None:
        """Give the notice once, and kill whatever is left at `kill_at`. A repeat may only shorten that.

        It is repeated for as long as the run outlives `kill_at`. A run that never started is from then
        on reported as having failed to start, or is left out.
        """

    def clean_up(self, run: RunRef) -> None:
        """The run's end is stored. Remove what it left in the engine, but keep its log readable."""

    def read_log(
        self, run: RunRef, *, rank: int = 0, start: int | None = None, limit: int = 65536
    ) -> LogChunk:
        """Read up to `limit` bytes from `start`, or the last `limit` bytes. No log reads as empty."""

    def folder_of(self, run: RunRef) -> str:
        """Where the job's owner finds its checkpoints and results. Asks nothing of the cluster."""

    def attach_command(self, run: RunRef, *, rank: int, node: str) -> str:
        """What the owner types for a shell inside a live run, or nothing. Asks nothing of the cluster."""

    # These three are for runs of ended jobs, all of one Unix account. They answer by run key. Each call
    # takes a bounded time, and leaves out the runs that it is not through with: ask again for those. No link
    # is followed.

    def remove_logs(self, runs: Sequence[RunRef]) -> Mapping[str, FilesReport]:
        """Remove all that is kept of these runs, but nothing that a job saved or its owner named."""

    def measure_folders(self, runs: Sequence[RunRef], *, image: str = "") -> Mapping[str, FilesReport]:
        """The size of each one's job's checkpoints and default working directory. `image` has a shell."""

    def delete_folders(self, runs: Sequence[RunRef], *, image: str = "") -> Mapping[str, FilesReport]:
        """Delete what `measure_folders` counts, and keep the logs."""
