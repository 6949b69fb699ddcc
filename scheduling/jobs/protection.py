"""How long a job's next run is protected from preemption: for its slice, or to its time limit."""

from typing import NamedTuple, Protocol

from scheduling.planner.snapshot import Settings


class JobTimes(Protocol):
    """A job, or a row with these of its fields."""

    @property
    def slice_s(self) -> int | None: ...
    @property
    def time_limit_s(self) -> int | None: ...
    @property
    def engine_limit_s(self) -> int | None: ...
    @property
    def ran_s(self) -> int: ...
    @property
    def lost_run_s(self) -> int: ...


class Protection(NamedTuple):
    is_uninterrupted: bool
    seconds: int
    # The part that the budget must cover before the run starts, and that it then sets aside.
    covered_s: int


def protection_of(job: JobTimes, settings: Settings) -> Protection:
    """The protection of the job's next run. A slice above the pool's longest makes it uninterrupted."""
    if job.slice_s and job.slice_s <= settings.max_slice_s and not job.lost_run_s:
        return Protection(False, job.slice_s, job.slice_s)
    limit_s = limit_left_s(job)
    if job.slice_s and not job.lost_run_s:
        limit_s = min(job.slice_s, limit_s or job.slice_s)
    seconds = settings.protection_s(limit_s=limit_s, lost_run_s=job.lost_run_s)
    return Protection(True, seconds, min(seconds, settings.covered_s))


def limit_left_s(job: JobTimes) -> int | None:
    """How long its next or present run may last."""
    own_s = job.time_limit_s and max(job.time_limit_s - job.ran_s, 1)
    return min(filter(None, [own_s, job.engine_limit_s]), default=None)
