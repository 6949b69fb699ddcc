"""What happened to each job: its runs, and the waits between them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scheduling.planner.snapshot import Settings

from ..replay import GRACE_S, RELOAD_S
from ..workload import SimulatedRun, Workload, WorkloadJob
from .arithmetic import Span

_SETTINGS = Settings()


class Wait(NamedTuple):
    began_s: int
    length_s: int
    was_promised: bool


@dataclass(frozen=True, slots=True)
class JobHistory:
    job: WorkloadJob
    # Earliest first.
    runs: Sequence[SimulatedRun]
    until_s: int

    @property
    def is_done(self) -> bool:
        return bool(self.runs) and self.runs[-1].outcome == "done"

    @property
    def demand(self) -> Span:
        """A job wants its GPUs from its submission until it is done."""
        return Span(self.job.submit_s, self.runs[-1].end_s if self.is_done else self.until_s, self.job.gpus)

    @property
    def holdings(self) -> list[Span]:
        return [Span(run.start_s, run.end_s, self.job.gpus) for run in self.runs]

    @property
    def restarts(self) -> int:
        """How often it was sent back to its beginning."""
        return 0 if self.job.saves else sum(run.outcome == "preempted" for run in self.runs)

    @property
    def first_wait_s(self) -> int:
        return next(self.waits()).length_s

    def waits(self) -> Iterator[Wait]:
        """A wait that is still going on when the replay stops counts up to then."""
        queued_s = self.job.submit_s
        for run in self.runs:
            yield Wait(queued_s, run.start_s - queued_s, was_promised=run.promised_s is not None)
            queued_s = run.end_s
        if not self.runs or self.runs[-1].outcome == "preempted":
            yield Wait(queued_s, self.until_s - queued_s, was_promised=False)


def job_histories(workload: Workload, runs: Iterable[SimulatedRun]) -> list[JobHistory]:
    """For the jobs that arrive before the replay stops, in the order of their arrival."""
    runs_of = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.start_s):
        runs_of[run.job.name].append(run)
    return [
        JobHistory(job, runs_of[job.name], workload.until_s)
        for job in sorted(workload.jobs, key=lambda job: job.submit_s)
        if job.submit_s < workload.until_s
    ]


def overhead_s(run: SimulatedRun, history: JobHistory) -> int:
    """The part of a run that goes on reloading and on grace."""
    reload_s = 0 if run is history.runs[0] else RELOAD_S
    grace_s = GRACE_S if run.outcome == "preempted" else 0
    return min(reload_s + grace_s, run.end_s - run.start_s)


def thrown_away_s(run: SimulatedRun, history: JobHistory) -> int:
    """The work of a run that its preemption undid."""
    if run.job.saves or run.outcome != "preempted":
        return 0
    return run.end_s - run.start_s - overhead_s(run, history)


def protections_s(history: JobHistory) -> Iterator[int]:
    """For how long each run may get no notice, under the settings of a new pool."""
    job, lost_run_s = history.job, 0
    for run in history.runs:
        if job.is_uninterrupted:
            yield _SETTINGS.protection_s(limit_s=job.allowed_s, lost_run_s=lost_run_s)
        else:
            yield job.slice_s
        lost_run_s = run.end_s - run.start_s
