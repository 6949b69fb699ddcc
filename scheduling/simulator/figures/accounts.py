"""What each account was owed, and what it got."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from scheduling.delivery import Delivery
from scheduling.planner.snapshot import DAY, Settings

from ..paths import lineage
from ..workload import Workload
from .arithmetic import Span, Steps, rounded
from .history import JobHistory, thrown_away_s

WINDOW_S = Settings().standing_window_s
# The planner adds running slices to past use, so an account just short of a standing of 1 may be beyond it.
SAFE_STANDING = 0.9


@dataclass(frozen=True)
class AccountDelivery(Delivery):
    account: str
    weight: float

    @property
    def pct(self) -> float | None:
        return rounded(self.percent)


class AccountHistory:
    """Counts the funded jobs of an account and of all below it."""

    def __init__(self, path: str, weight: float, jobs: Sequence[JobHistory]) -> None:
        self.path = path
        self.weight = weight
        self.is_project = any(history.job.account == path for history in jobs)
        self._jobs = jobs
        self._demand = Steps(history.demand for history in jobs)
        self._owed = self._demand.capped(weight)
        self._held = Steps(span for history in jobs for span in history.holdings)
        self._kept = Steps(
            Span(run.start_s, run.end_s - thrown_away_s(run, history), run.job.gpus)
            for history in jobs
            for run in history.runs
        )

    def delivery(self, until_s: int) -> AccountDelivery:
        return self._delivery(self._owed, 0, until_s)

    def daily_deliveries(self, until_s: int) -> Iterator[AccountDelivery]:
        # A job larger than the weight has to be saved up for, so no single day owes it.
        owed = Steps((each.demand for each in self._jobs if each.job.gpus <= self.weight), cap=self.weight)
        for start in range(0, until_s, DAY):
            yield self._delivery(owed, start, min(start + DAY, until_s))

    def is_within_share(self, time: int, *, or_asks_only: int = 0) -> bool:
        """Whether it would be within its share if all of its jobs ran."""
        return (
            self._demand.at(time) <= max(self.weight, or_asks_only)
            and self._held.total(time - WINDOW_S, time) < SAFE_STANDING * self.weight * WINDOW_S
        )

    def _delivery(self, owed: Steps, start: int, end: int) -> AccountDelivery:
        return AccountDelivery(
            self.path, self.weight, owed=owed.total(start, end), delivered=self._kept.total(start, end)
        )


def account_histories(workload: Workload, funded: Iterable[JobHistory]) -> dict[str, AccountHistory]:
    """For the accounts that have funded jobs, each parent before its children."""
    weights: defaultdict[str, float] = defaultdict(float)
    for project, weight in workload.weights.items():
        for path in lineage(project):
            weights[path] += weight

    jobs = defaultdict(list)
    for history in funded:
        for path in lineage(history.job.account):
            jobs[path].append(history)
    return {path: AccountHistory(path, weights[path], jobs[path]) for path in sorted(jobs, key=lineage)}
