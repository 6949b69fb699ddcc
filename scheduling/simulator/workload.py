"""What a replay is given, and what it gives back. Times are seconds from the replay's start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class WorkloadJob:
    name: str
    submit_s: int
    duration_s: int
    gpus: int
    # A path such as "lab/team".
    account: str
    user: str
    # 0 for a spare job.
    slice_s: int
    priority: int = 0
    limit_s: int | None = None
    # A job that never saves is uninterrupted, unless it is spare. Its slice only tells whether it is quick.
    saves: bool = True
    # If not, `saves` is only what is assumed for now: see futures.py.
    saves_is_known: bool = True

    @property
    def is_uninterrupted(self) -> bool:
        return bool(self.slice_s) and not self.saves

    @property
    def allowed_s(self) -> int | None:
        """Its limit, raised to its duration if that is longer. No job times out in a replay."""
        return self.limit_s and max(self.limit_s, self.duration_s)


@dataclass(frozen=True, slots=True)
class WorkloadBooking:
    account: str
    gpus: int
    start_s: int
    end_s: int
    whole_nodes: bool = False


@dataclass(frozen=True, slots=True)
class Workload:
    jobs: Sequence[WorkloadJob]
    # Each project's weight, by path. A parent's weight is the sum of its children's.
    weights: Mapping[str, float]
    nodes: int
    gpus_per_node: int
    until_s: int
    # All are known from the replay's start.
    bookings: Sequence[WorkloadBooking] = ()


@dataclass(frozen=True, slots=True)
class SimulatedRun:
    job: WorkloadJob
    start_s: int
    end_s: int
    # GPUs by node, with nodes numbered from 0.
    placement: Mapping[int, int]
    outcome: Literal["done", "preempted", "running"]
    # The first latest start that was promised for this run.
    promised_s: int | None = None
    # From when to when it ran in each of its project's bookings.
    booked: tuple[tuple[int, int], ...] = ()
