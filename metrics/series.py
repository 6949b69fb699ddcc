"""Use over time, derived from stored intervals and runs. Times are Unix seconds."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, pairwise

from django.db.models import Q

from budgets import ledger
from budgets.models import Account, Allocation, Pool, ids_in
from budgets.projections import projection
from budgets.timeline import Span, Timeline
from budgets.use import balance_of, intervals_against, overlapping
from budgets.weights import effective_weight
from gpuportal.core import clock
from gpuportal.core.clock import to_seconds
from gpuportal.core.durations import DAY, HOUR
from scheduling.models import OutsideRun, Run

MOST_POINTS = 240
STEPS_S = [1, 5, 15, 60, 300, 900, HOUR, 2 * HOUR, 6 * HOUR, DAY, 7 * DAY]


@dataclass(frozen=True)
class AllocationUse:
    """`gpus` and `weight` are means over the steps between `times`. `left` is the balance at each time."""

    times: list[int]
    left: list[float]
    gpus: list[float]
    weight: list[float]


@dataclass(frozen=True)
class PoolUse:
    """Mean GPUs held over the steps between `times`."""

    times: list[int]
    funded: dict[Account, list[float]]
    spare: list[float]
    outside: list[float]


def allocation_use(allocation: Allocation) -> AllocationUse:
    now = clock.now()
    start = to_seconds(max(allocation.starts_at, allocation.created_at))
    intervals = list(intervals_against(allocation).values_list("starts_at", "ends_at", "gpus"))
    in_use = Timeline(_span(*interval, now) for interval in intervals)
    # A project's last slice may outlast its allocation, and is still charged to it.
    last_charged = in_use.times[-1] if allocation.account.is_project and in_use.times else 0
    times = _grid(start, min(to_seconds(now), max(to_seconds(allocation.ends_at), last_charged)))

    changes = list(allocation.entries.exclude(kind__in=ledger.USE).values_list("at", "gpu_seconds"))
    used = accumulate((in_use.area(*step) for step in pairwise(times)), initial=0.0)
    left = [
        sum(amount for at, amount in changes if to_seconds(at) <= time) - used_by_then
        for time, used_by_then in zip(times, used, strict=False)
    ]
    return AllocationUse(times, left, _means(in_use, times), _means(effective_weight([allocation]), times))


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
    runs = runs.exclude(outcome=Run.Outcome.FAILED_TO_START)
    held = Timeline(_span(*run, now) for run in runs.values_list("started_at", "ended_at", "job__gpus"))
    outside_runs = OutsideRun.objects.after(since).filter(cluster__pool=pool)
    outside = Timeline(_span(*run, now) for run in outside_runs.values_list("started_at", "ended_at", "gpus"))
    if not (firsts := held.times[:1] + outside.times[:1]):
        return PoolUse([], {}, [], [])
    times = _grid(max(to_seconds(since), min(firsts)), to_seconds(now))

    spans = defaultdict(list)
    intervals = overlapping(since, now).filter(allocation__pool=pool)
    for lineage, starts_at, ends_at, gpus in intervals.values_list("lineage", "starts_at", "ends_at", "gpus"):
        spans[ids_in(lineage)[1]].append(_span(starts_at, ends_at, gpus, now))
    funded = {
        account: Timeline(spans[account.pk])
        for account in Account.objects.filter(pk__in=spans).order_by("id")
    }
    spare = held - Timeline(span for account_spans in spans.values() for span in account_spans)
    by_account = {account: _means(line, times) for account, line in funded.items()}
    return PoolUse(times, by_account, _means(spare, times), _means(outside, times))


def _span(starts_at: datetime, ends_at: datetime | None, gpus: int, now: datetime) -> Span:
    return Span(to_seconds(starts_at), to_seconds(ends_at or now), gpus)


def _grid(start: int, end: int) -> list[int]:
    """Round times, so that a plot's steps stay where they are from one refresh to the next."""
    if end <= start:
        return []
    step = next((step for step in STEPS_S if (end - start) / step <= MOST_POINTS), STEPS_S[-1])
    return [start, *range(start - start % step + step, end, step), end]


def _means(timeline: Timeline, times: list[int]) -> list[float]:
    return [round(timeline.area(start, end) / (end - start), 3) for start, end in pairwise(times)]
