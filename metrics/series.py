"""Use over time, derived from stored intervals and runs. Times are Unix seconds."""

from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, pairwise
from operator import add, sub

from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Greatest, StrIndex, Substr

from budgets.accounting import ledger
from budgets.accounting.weights import effective_weight
from budgets.models import Account, Allocation, FundedInterval, Pool
from budgets.selectors.balances import balance_of
from budgets.selectors.projections import projection
from budgets.selectors.usage import intervals_against, overlapping, overlaps
from gpuportal.core import clock
from gpuportal.core.clock import to_seconds
from gpuportal.core.database import Seconds
from scheduling.models import BookedRun, OutsideRun, Run

from .intervals import Grid, Stretches

# Of the lineage "/1/4/9/", these are "4/9/" and "4".
BELOW_ROOT = Substr("lineage", StrIndex(Substr("lineage", 2), Value("/")) + 2)
TOP_OF_LINEAGE = Substr(BELOW_ROOT, 1, StrIndex(BELOW_ROOT, Value("/")) - 1)


@dataclass(frozen=True)
class AllocationUse:
    """`left` is the balance at each time, and the rest are means over the steps between `times`."""

    times: list[int]
    left: list[float]
    gpus: list[float]
    refunded: list[float]
    weight: list[float]


@dataclass(frozen=True)
class PoolUse:
    """Mean GPUs held over the steps between `times`."""

    times: list[int]
    funded: dict[Account, list[float]]
    refunded: list[float]
    spare: list[float]
    outside: list[float]


def allocation_use(allocation: Allocation) -> AllocationUse:
    now = clock.now()
    start = to_seconds(max(allocation.starts_at, allocation.created_at))
    intervals = Stretches(intervals_against(allocation))
    refunds = _refunded(intervals.rows)
    # A project's last slice may outlast its allocation, and is still charged to it.
    outlasting = (intervals, refunds) if allocation.account.is_project else ()
    end = max([to_seconds(allocation.ends_at), *(each.last_second() or 0 for each in outlasting)])
    grid = Grid(start, min(to_seconds(now), end))
    times, in_use, weight = grid.times, intervals.gpu_seconds(grid), effective_weight([allocation])
    refunded = refunds.gpu_seconds(grid)

    # A project pays for a booking when it is approved, and not as its time passes.
    at_once = allocation.entries.exclude(kind__in=ledger.USE, booking=None).values_list("at", "gpu_seconds")
    changes = [(to_seconds(at), amount) for at, amount in at_once]
    booked = Stretches(intervals.rows.filter(run_id=None))
    metered = map(sub, in_use, booked.gpu_seconds(grid)) if allocation.account.is_project else in_use
    # The balance fell while such a run ran, and came back at its end.
    for first, last, gpus in refunds.rows.values_list(Seconds(refunds.start), Seconds(refunds.end), "gpus"):
        last = min(last, max(times, default=start))
        changes.append((last, gpus * max(0, last - max(first, start))))
    drawn = accumulate(map(add, metered, refunded), initial=0.0)
    left = [
        sum(amount for at, amount in changes if at <= time) - drawn_by_then
        for time, drawn_by_then in zip(times, drawn, strict=False)
    ]
    weights = [round(weight.area(first, last) / (last - first), 3) for first, last in pairwise(times)]
    return AllocationUse(times, left, grid.means(in_use), grid.means(refunded), weights)


def heading(allocation: Allocation) -> list[tuple[int, int]]:
    """The balance now, and where its recent pace takes it. Empty unless the allocation is being used."""
    balance = balance_of(allocation)
    ahead = projection(balance)
    if allocation.state != "active" or not ahead.pace_gpus:
        return []
    return [
        (to_seconds(clock.now()), balance.left),
        (to_seconds(ahead.runs_out_at or allocation.ends_at), ahead.lapsing),
    ]


def pool_use(pool: Pool, since: datetime) -> PoolUse:
    """Funded use is grouped by the accounts at the top of the tree."""
    now = clock.now()
    runs = Run.objects.filter(Q(ended_at=None) | Q(ended_at__gt=since), cluster__pool=pool)
    held = Stretches(runs, "started_at", "ended_at", "job__gpus")
    outside = Stretches(OutsideRun.objects.after(since).filter(cluster__pool=pool), "started_at", "ended_at")
    if not (firsts := list(filter(None, [held.first_second(), outside.first_second()]))):
        return PoolUse([], {}, [], [], [])
    grid = Grid(max(to_seconds(since), min(firsts)), to_seconds(now))

    # Of a booking, only what its runs held counts. The rest was idle, or held by others.
    intervals = Stretches(overlapping(since, now).filter(allocation__pool=pool, run_id__isnull=False))
    by_top = intervals.gpu_seconds_by(TOP_OF_LINEAGE, grid)
    booked = BookedRun.objects.filter(overlaps(since, now), booking__pool=pool)
    # An open stretch has yet to follow a start that came late.
    booked = booked.annotate(
        lineage=F("booking__project__lineage"), since=Greatest("starts_at", "run__started_at")
    )
    in_bookings = Stretches(booked, "since", gpus="run__job__gpus")
    for top, amounts in in_bookings.gpu_seconds_by(TOP_OF_LINEAGE, grid).items():
        by_top[top] = list(map(add, by_top[top], amounts))
    tops = Account.objects.filter(pk__in=by_top).order_by("id")
    funded = {account: grid.means(by_top[str(account.pk)]) for account in tops}
    refunded = _refunded(FundedInterval.objects.filter(run_id__in=runs.values("id"))).gpu_seconds(grid)
    steps = zip(held.gpu_seconds(grid), refunded, *by_top.values(), strict=True)
    spare = [every - sum(others) for every, *others in steps]
    return PoolUse(grid.times, funded, *map(grid.means, (refunded, spare, outside.gpu_seconds(grid))))


def _refunded(intervals: QuerySet[FundedInterval]) -> Stretches:
    return Stretches(intervals.exclude(refunded_until=None), "ends_at", "refunded_until")
