"""All that is known about one run, as files. No step takes a lock, so a frozen process blocks nobody."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .cgroups import Cgroup
from .files import create_file_once, make_folder, replace_file
from .processes import Process

# A repeat of a request works its deadline out anew, and comes to nearly the same.
SAME_MOMENT_S = 0.1


@dataclass(frozen=True)
class Outcome:
    """How a run ended. The fields are those of the protocol's RunReport."""

    state: str
    ended_at: float
    exit_code: int | None = None
    noticed: bool = False
    felt_signal: bool | None = None
    wrote_done_file: bool = False
    saved: bool | None = None
    error: str = ""
    failed_node: str = ""


@dataclass(frozen=True)
class RunLock:
    """A supervisor's sole right to start the run, and what is needed to clean up after it."""

    supervisor: Process
    boot_id: str
    claimed_at: float
    marker: str
    done_file: str
    checkpoint_dir: str
    first_node: str
    gpu_uuids: list[str]
    # Its path, if the run is confined.
    cgroup: str = ""

    def confined_processes(self) -> list[Process]:
        return Cgroup(Path(self.cgroup)).processes() if self.cgroup else []


@dataclass(frozen=True)
class Heartbeat:
    at: float
    noticed: bool = False
    processes: list[Process] = field(default_factory=list)
    saved: bool | None = None


class StopRequest(NamedTuple):
    # The same moment twice: on the monotonic clock, which nobody can set, and as the job is told it.
    deadline: float
    kill_at: int
    signal_number: int  # 0 for the notice file alone


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def create(self) -> None:
        make_folder(self.path, 0o755)

    def log_folder(self, rank: int) -> Path:
        return self.path / f"log-{rank}"

    def decide(self, beginning: RunLock | Outcome) -> bool:
        """Let a supervisor have the run, or end it unstarted. Only the first call ever counts."""
        return create_file_once(self.path / "beginning.json", json.dumps(asdict(beginning)))

    def beginning(self) -> RunLock | Outcome | None:
        fields = self._read("beginning.json")
        if fields is None:
            return None
        if "supervisor" not in fields:
            return Outcome(**fields)
        fields["supervisor"] = Process(*fields["supervisor"])
        return RunLock(**fields)

    def began_at(self) -> float:
        """By the clock that dates files, which runs a little behind the real one."""
        return (self.path / "beginning.json").stat().st_mtime

    def record_outcome(self, outcome: Outcome) -> None:
        create_file_once(self.path / "outcome.json", json.dumps(asdict(outcome)))

    def outcome(self) -> Outcome | None:
        fields = self._read("outcome.json")
        return Outcome(**fields) if fields else None

    def record_heartbeat(self, heartbeat: Heartbeat) -> None:
        replace_file(self.path / "heartbeat.json", json.dumps(asdict(heartbeat)), durable=False)

    def heartbeat(self) -> Heartbeat | None:
        try:
            fields = self._read("heartbeat.json")
        except ValueError:  # a loss of power has cut it short, but its date still tells when
            return Heartbeat((self.path / "heartbeat.json").stat().st_mtime)
        if fields is None:
            return None
        fields["processes"] = [Process(*process) for process in fields["processes"]]
        return Heartbeat(**fields)

    def request_stop(self, request: StopRequest) -> None:
        # The name says it all, so requests cannot overwrite each other and need no room on the disk.
        earliest = self.earliest_stop()
        if earliest is None or request.deadline < earliest.deadline - SAME_MOMENT_S:
            (self.path / "_".join(["stop", *map(str, request)])).touch()

    def earliest_stop(self) -> StopRequest | None:
        names = (path.name.split("_") for path in self.path.glob("stop_*"))
        requests = (StopRequest(float(due), int(kill_at), int(number)) for _, due, kill_at, number in names)
        return min(requests, default=None)

    def _read(self, name: str) -> dict[str, Any] | None:
        try:
            return json.loads((self.path / name).read_text())
        except FileNotFoundError:
            return None
