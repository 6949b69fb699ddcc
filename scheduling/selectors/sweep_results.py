"""What came of each job of a sweep, and of each value that it tried."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from django.db.models import F

from budgets.models import FundedInterval
from budgets.money.amounts import Money
from budgets.money.price_book import PriceBook
from gpuportal import limits
from gpuportal.core import clock
from scheduling.bookings.paid_runs import booked_use
from scheduling.code_versions.runs import ids_with_changed_code
from scheduling.dependencies.progress import Tally, status_of
from scheduling.models import Job, Run, Sweep

from .results import results_of

# A name with more values than this, such as a seed, is not summed up by value.
MOST_VALUES_COMPARED = 50


@dataclass(frozen=True)
class Trial:
    """A job of the sweep: its latest try, with the time and the cost of all of its tries."""

    id: int
    name: str
    status: str
    exit_code: int | None
    tries: int
    code_changed: bool
    ran_s: int
    charged: int
    values: Mapping[str, str]
    results: Mapping[str, float | None]


@dataclass(frozen=True)
class Spread:
    """One result, over the finished jobs that reported it. The figures are None if none was a number."""

    mean: float | None
    least: float | None
    most: float | None
    not_numbers: int

    @classmethod
    def of(cls, reported: Sequence[float | None]) -> "Spread":
        numbers = [each for each in reported if each is not None]
        mean = sum(each / len(numbers) for each in numbers) if numbers else None
        return cls(mean, min(numbers, default=None), max(numbers, default=None), len(reported) - len(numbers))


@dataclass(frozen=True)
class ValueGroup:
    """The jobs that share one value."""

    value: str
    trials: Sequence[Trial]

    @property
    def tally(self) -> Tally:
        return Tally(Counter(trial.status for trial in self.trials))

    @property
    def charged(self) -> int:
        return sum(trial.charged for trial in self.trials)

    @property
    def mean_ran_s(self) -> int | None:
        return sum(trial.ran_s for trial in self._finished) // len(self._finished) if self._finished else None

    @cached_property
    def results(self) -> dict[str, Spread]:
        reported = defaultdict(list)
        for trial in self._finished:
            for name, value in trial.results.items():
                reported[name].append(value)
        return {name: Spread.of(values) for name, values in reported.items()}

    @cached_property
    def _finished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.status == Job.State.FINISHED]


@dataclass(frozen=True)
class SweepResults:
    # In the order in which they were first submitted.
    trials: Sequence[Trial]
    cost: Money | None = None
    # What bookings have paid for its runs. No part of the charge.
    booked: int = 0

    @property
    def charged(self) -> int:
        return sum(trial.charged for trial in self.trials)

    @property
    def with_changed_code(self) -> int:
        return sum(trial.code_changed for trial in self.trials)

    @cached_property
    def value_names(self) -> list[str]:
        return _most_common((trial.values for trial in self.trials), limits.SWEEP_VALUES)

    @cached_property
    def result_names(self) -> list[str]:
        return sorted(_most_common((trial.results for trial in self.trials), limits.RESULTS))

    @cached_property
    def by_value(self) -> dict[str, list[ValueGroup]]:
        """For each name that has a few values, some of which several jobs share."""
        groups = {}
        for name in self.value_names:
            sharing = defaultdict(list)
            for trial in self.trials:
                if name in trial.values:
                    sharing[trial.values[name]].append(trial)
            if 1 < len(sharing) <= MOST_VALUES_COMPARED and len(sharing) < len(self.trials):
                groups[name] = [ValueGroup(value, trials) for value, trials in sharing.items()]
        return groups

    def ordered_by(self, result: str) -> list[Trial]:
        """Least first or, with a minus before the name, greatest first. Finished jobs come first."""
        is_reversed = result.startswith("-") and result not in self.result_names
        name, sign = (result[1:], -1) if is_reversed else (result, 1)
        if name not in self.result_names:
            return list(self.trials)

        def place(trial: Trial) -> tuple[bool, bool, float]:
            value = trial.results.get(name)
            return value is None, trial.status != Job.State.FINISHED, sign * (value or 0)

        return sorted(self.trials, key=place)


def results_of_sweep(sweep: Sweep, *, with_private: bool) -> SweepResults:
    """In a fixed number of queries. Values and reported numbers are for those who may read its jobs."""
    jobs, now = Job.objects.filter(sweep=sweep), clock.now()
    fields = ("id", "first_try", "name", "state", "wait_kind", "exit_code", "sweep_values")
    runs = Run.objects.filter(job__sweep=sweep)
    charges: Counter[int] = Counter()
    held = []
    intervals = FundedInterval.objects.filter(run_id__in=runs.values("id"))
    for interval in intervals.only("run_id", "gpus", "starts_at", "ends_at").annotate(
        pool_id=F("allocation__pool")
    ):
        charges[interval.run_id or 0] += interval.cost_until(interval.ends_at or now)
        held.append((interval.pool_id, interval.starts_at, interval.ends_at or now, interval.gpus))
    ran_s: Counter[int] = Counter()
    charged: Counter[int] = Counter()
    for run_id, job_id, first_try, started_at, ended_at in runs.values_list(
        "id", "job", "job__first_try", "started_at", "ended_at"
    ):
        ran_s[first_try or job_id] += max(0, clock.seconds_between(started_at, ended_at or now))
        charged[first_try or job_id] += charges[run_id]

    results = results_of(jobs if with_private else jobs.none())
    changed = ids_with_changed_code(jobs)
    trials: dict[int, Trial] = {}
    for pk, first_try, name, state, wait_kind, exit_code, values in jobs.order_by("id").values_list(*fields):
        first = first_try or pk
        trials[first] = Trial(
            pk,
            name,
            status_of(state, wait_kind),
            exit_code=None if state in Job.OPEN else exit_code,
            tries=trials[first].tries + 1 if first in trials else 1,
            code_changed=pk in changed,
            ran_s=ran_s[first],
            charged=charged[first],
            values=dict(values) if with_private else {},
            results=results[pk],
        )
    return SweepResults(
        list(trials.values()), PriceBook().cost_of(held), booked_use(runs.values("id")).total()
    )


def _most_common(mappings: Iterable[Mapping[str, object]], most: int) -> list[str]:
    return [name for name, _ in Counter(name for each in mappings for name in each).most_common(most)]
