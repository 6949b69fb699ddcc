"""What the backend tells a supervisor to run. It holds the job's secrets, so it only travels by pipe."""

import json
from dataclasses import asdict, dataclass
from typing import Self

# Every process of a run inherits this variable, by which it can be found if its supervisor dies.
MARKER_VARIABLE = "GPUPORTAL_RUN_MARKER"

# Where a job finds its folder open when no path that it may follow leads there.
JOB_FOLDER_DESCRIPTOR = 100


@dataclass(frozen=True)
class UnixUser:
    name: str
    uid: int
    gid: int
    groups: list[int]
    home: str


@dataclass(frozen=True)
class RankOrder:
    node: str
    gpu_uuids: list[str]
    environment: dict[str, str]
    # It is held to this only in a scope.
    memory_mb: int


@dataclass(frozen=True)
class Scope:
    """The systemd unit that confines a run."""

    busctl: str
    # Its path, which ends in the names of its slice and of itself.
    cgroup: str
    description: str
    cpu_weight: int
    # As systemd's DeviceAllow takes them.
    devices: list[str]
    others_gpus: list[str]
    all_runs_memory_mb: int


@dataclass(frozen=True)
class Order:
    command: str
    # The command's shell only waits for one program, and gets no signal.
    spares_shell: bool
    working_directory: str
    user: UnixUser
    ranks: list[RankOrder]
    marker: str
    notice_file: str
    done_file: str
    checkpoint_dir: str
    # To be opened as JOB_FOLDER_DESCRIPTOR, or empty.
    folder_to_hand_over: str
    log_limit_bytes: int
    # For a notice that the portal cannot give, as at a reboot. 0 for the file alone.
    notice_signal: int
    scope: Scope | None

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        fields["user"] = UnixUser(**fields["user"])
        fields["ranks"] = [RankOrder(**rank) for rank in fields["ranks"]]
        fields["scope"] = fields["scope"] and Scope(**fields["scope"])
        return cls(**fields)
