"""How long funded jobs waited for their first start, and what preemption cost."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate

from django.db.models import Exists, F, OuterRef, Q

from budgets.accounting.periods import Period
from budgets.models import Account, Pool
from gpuportal.core import clock
from gpuportal.core.clock import seconds_between
from gpuportal.core.lib.durations import DAY, HOUR, format_duration
from scheduling.models import Demand, Run
from scheduling.simulator.figures.waits import SIZE_LIMITS, SIZE_NAMES

from .sums import Sums

# Percentiles cannot be added from day to day, but the number of waits up to each of these can.
WAIT_LIMITS_S = (5, 60, 300, 900, 1800, HOUR, 2 * HOUR, 4 * HOUR, 8 * HOUR, DAY, 2 * DAY, 7 * DAY)


@dataclass(frozen=True)
class SizeWaits:
    gpus: str
    # How many waits each of WAIT_LIMITS_S was the first to cover, and last how many none did.
    histogram: list[int]
    total_s: int
    # Jobs that had not had their first start when the period ended.
    still_waiting: int

    @property
    def started(self) -> int:
        return sum(self.histogram)

    @property
    def mean_s(self) -> int | None:
        return round(self.total_s / self.started) if self.started else None

    @property
    def half_within(self) -> str:
        return self._limit_for(50)

    @property
    def nine_in_ten_within(self) -> str:
        return self._limit_for(90)

    def _limit_for(self, percent: int) -> str:
        if not self.started:
            return ""
        for limit_s, count in zip(WAIT_LIMITS_S, accumulate(self.histogram), strict=False):
            if 100 * count >= percent * self.started:
                return format_duration(limit_s)
        return f"over {format_duration(WAIT_LIMITS_S[-1])}"


@dataclass(frozen=True)
class Preemptions:
    count: int
    # GPU-seconds from the notices to the runs' ends, and before the notices of runs that saved nothing.
    grace: int
    lost: int
    resumed: int
    waited_to_resume_s: int

    @property
    def mean_wait_to_resume_s(self) -> int | None:
        return round(self.waited_to_resume_s / self.resumed) if self.resumed else None


def count_waits(sums: Sums, pool: Pool, day: Period) -> None:
    """A wait counts on the day of its start. Time on hold, or waiting for another job, is no part of it."""
    demands = Demand.objects.annotate(
        started_at=F("job__runs__started_at"),
        number=F("job__runs__number"),
        started_in=F("job__runs__cluster__pool"),
    )
    before_first_start = demands.filter(
        started_in=pool.pk,
        number=1,
        started_at__gte=day.starts_at,
        started_at__lt=day.ends_at,
        starts_at__lte=F("started_at"),
    )
    waited_s: Counter[tuple[int, int, int]] = Counter()
    for job_id, project_id, gpus, starts_at, ends_at, started_at in before_first_start.values_list(
        "job", "job__project", "job__gpus", "starts_at", "ends_at", "started_at"
    ):
        waited_s[job_id, project_id, gpus] += seconds_between(
            starts_at, min(ends_at or started_at, started_at)
        )
    for (_, project_id, gpus), wait_s in waited_s.items():
        size, counts = bisect_left(SIZE_LIMITS, gpus), sums[f"waits:{project_id}"]
        counts[f"{size}:{bisect_left(WAIT_LIMITS_S, wait_s)}"] += 1
        counts[f"{size}:seconds"] += wait_s


def count_preemptions(sums: Sums, pool: Pool, day: Period) -> None:
    """A preemption counts on the day its run ended, and the wait after it on that of the next start."""
    preempted = Run.objects.with_gpus().filter(stop=Run.Stop.PREEMPTION, outcome=Run.Outcome.PREEMPTED)
    ended = preempted.filter(cluster__pool=pool, ended_at__gte=day.starts_at, ended_at__lt=day.ends_at)
    for project_id, gpus, resumable, saved, started_at, noticed_at, ended_at in ended.values_list(
        "job__project", "job__gpus", "job__resumable", "saved", "started_at", "noticed_at", "ended_at"
    ):
        assert ended_at
        noticed_at = min(max(noticed_at or ended_at, started_at), ended_at)
        counts = sums[f"project:{project_id}"]
        counts.update(preemptions=1, grace=gpus * seconds_between(noticed_at, ended_at))
        if saved is False or not resumable:
            counts["lost"] += gpus * seconds_between(started_at, noticed_at)

    before = preempted.filter(job=OuterRef("job"), number=OuterRef("number") - 1)  # in any pool
    again = Run.objects.filter(
        cluster__pool=pool, number__gt=1, started_at__gte=day.starts_at, started_at__lt=day.ends_at
    )
    for project_id, started_at, preempted_at in again.annotate(
        preempted_at=before.values("ended_at")[:1]
    ).values_list("job__project", "started_at", "preempted_at"):
        if preempted_at:
            wait_s = max(0, seconds_between(preempted_at, started_at))
            sums[f"project:{project_id}"].update(resumed=1, waited_to_resume_s=wait_s)


def preemptions_in(counts: Counter[str]) -> Preemptions:
    return Preemptions(
        *(counts[name] for name in ("preemptions", "grace", "lost", "resumed", "waited_to_resume_s"))
    )


def waits_by_size(
    counts: Counter[str], pool: Pool, account: Account | None, period: Period
) -> list[SizeWaits]:
    end = min(period.ends_at, clock.now())
    has_started = Exists(Run.objects.filter(job=OuterRef("job"), started_at__lt=period.ends_at))
    unserved = Demand.objects.filter(
        Q(ends_at=None) | Q(ends_at__gt=end), ~has_started, starts_at__lt=period.ends_at, pool=pool
    )
    if account:
        unserved = unserved.filter(job__project__lineage__startswith=account.lineage)
    waiting = Counter(bisect_left(SIZE_LIMITS, gpus) for gpus in unserved.values_list("gpus", flat=True))
    sizes = (
        SizeWaits(
            name,
            [counts[f"{size}:{limit}"] for limit in range(len(WAIT_LIMITS_S) + 1)],
            counts[f"{size}:seconds"],
            waiting[size],
        )
        for size, name in enumerate(SIZE_NAMES)
    )
    return [size for size in sizes if size.started or size.still_waiting]
