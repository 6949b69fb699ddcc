"""Use over time, derived from stored intervals and runs. Times are Unix seconds."""

from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, pairwise

from django.db.models import Q, Value
from django.db.models.functions import StrIndex, Substr

from budgets import ledger
from budgets.balances import balance_of
from budgets.models import Account, Allocation, Pool
from budgets.projections import projection
from budgets.use import intervals_against, overlapping
from budgets.weights import effective_weight
from gpuportal.core import clock
from gpuportal.core.clock import to_seconds
from scheduling.models import OutsideRun, Run

from .stretches import Grid, Stretches

# Of the lineage "/1/4/9/", these are "4/9/" and "4".
BELOW_ROOT = Substr("lineage", StrIndex(Substr("lineage", 2), Value("/")) + 2)
TOP_OF_LINEAGE = Substr(BELOW_ROOT, 1, StrIndex(BELOW_ROOT, Value("/")) - 1)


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
    intervals = Stretches(intervals_against(allocation))
    # A project's last slice may outlast its allocation, and is still charged to it.
    last_charged = intervals.last_second() if allocation.account.is_project else None
    grid = Grid(start, min(to_seconds(now), max(to_seconds(allocation.ends_at), last_charged or 0)))
    times, in_use, weight = grid.times, intervals.gpu_seconds(grid), effective_weight([allocation])

    changes = list(allocation.entries.exclude(kind__in=ledger.USE).values_list("at", "gpu_seconds"))
    left = [
        sum(amount for at, amount in changes if to_seconds(at) <= time) - used_by_then
        for time, used_by_then in zip(times, accumulate(in_use, initial=0.0), strict=False)
    ]
    weights = [round(weight.area(first, last) / (last - first), 3) for first, last in pairwise(times)]
    return AllocationUse(times, left, grid.means(in_use), weights)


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
    held = Stretches(runs.exclude(outcome=Run.Outcome.FAILED_TO_START), "started_at", "ended_at", "job__gpus")
    outside = Stretches(OutsideRun.objects.after(since).filter(cluster__pool=pool), "started_at", "ended_at")
    if not (firsts := list(filter(None, [held.first_second(), outside.first_second()]))):
        return PoolUse([], {}, [], [])
    grid = Grid(max(to_seconds(since), min(firsts)), to_seconds(now))

    intervals = Stretches(overlapping(since, now).filter(allocation__pool=pool))
    by_top = intervals.gpu_seconds_by(TOP_OF_LINEAGE, grid)
    tops = Account.objects.filter(pk__in=by_top).order_by("id")
    funded = {account: grid.means(by_top[str(account.pk)]) for account in tops}
    spare = [every - sum(paid) for every, *paid in zip(held.gpu_seconds(grid), *by_top.values(), strict=True)]
    return PoolUse(grid.times, funded, grid.means(spare), grid.means(outside.gpu_seconds(grid)))
