"""Funded use, summed from stored intervals. Nothing here depends on when the dispatcher last ran."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import F, Q, QuerySet, Sum, Value
from django.db.models.functions import Coalesce, Greatest, Least

from gpuportal.core import clock
from gpuportal.core.clock import from_seconds, to_seconds
from gpuportal.core.database import Seconds
from gpuportal.core.models import AuditEvent

from .models import Account, Allocation, FundedInterval, Pool, Rate, ids_in
from .weights import effective_weight, weight_of

Bounds = tuple[datetime, datetime]


def overlaps(start: datetime, end: datetime) -> Q:
    return (Q(ends_at=None) | Q(ends_at__gt=start)) & Q(starts_at__lt=end)


def overlapping(start: datetime, end: datetime) -> QuerySet[FundedInterval]:
    return FundedInterval.objects.filter(overlaps(start, end))


def use_between(start: datetime, end: datetime) -> Sum:
    """An aggregate over funded intervals: their GPU-seconds inside the bounds."""
    first = Greatest(Seconds("starts_at"), Value(to_seconds(start)))
    last = Least(Coalesce(Seconds("ends_at"), Value(to_seconds(end))), Value(to_seconds(end)))
    gpu_seconds = F("gpus") * (last - first)
    return Sum(gpu_seconds, filter=overlaps(start, end), default=0, output_field=Seconds.output_field)


def intervals_against(allocation: Allocation) -> QuerySet[FundedInterval]:
    """For a project, the intervals that the allocation paid for. For a parent, all use below it."""
    if allocation.account.is_project:
        return FundedInterval.objects.filter(allocation=allocation)
    return _intervals_below(allocation.account, allocation.pool_id, allocation.starts_at, allocation.ends_at)


@dataclass(frozen=True)
class Balance:
    """An allocation with its figures at this moment."""

    allocation: Allocation
    weight: float
    used: int
    # What an even pace would have used by now.
    paced: int

    @property
    def left(self) -> int:
        return self.allocation.granted - self.used


def balances(allocations: QuerySet[Allocation], *, newest: int | None = None) -> list[Balance]:
    """A few queries, however many allocations there are."""
    now = clock.now()
    allocations = allocations.select_related("account", "pool").prefetch_related("rates")
    rows = list(allocations.order_by("-ends_at", "-id")[:newest] if newest else allocations)
    used = _use_by_projects({row.pk: row.charged for row in rows if row.account.is_project}, now)
    parents = [row for row in rows if not row.account.is_project]
    used.update(_use_below_parents(parents, min((row.starts_at for row in parents), default=now), now))
    return [Balance(row, _weight_to_show(row, now), used[row.pk], _paced(row, now)) for row in rows]


def balance_of(allocation: Allocation) -> Balance:
    return balances(Allocation.objects.filter(pk=allocation.pk))[0]


def use_against(allocations: Sequence[Allocation], start: datetime, end: datetime) -> Counter[int]:
    """GPU-seconds by allocation, from `start` to `end`, which is the present."""
    paid = overlapping(start, end).filter(
        allocation__in=[row for row in allocations if row.account.is_project]
    )
    by_allocation = paid.values_list("allocation").annotate(use=use_between(start, end))
    used = Counter({allocation_id: int(use) for allocation_id, use in by_allocation})
    used.update(_use_below_parents([row for row in allocations if not row.account.is_project], start, end))
    return used


def recent_use(account: Account, pool: Pool, length: timedelta) -> int:
    """Funded GPU-seconds in and below an account."""
    now = clock.now()
    own = _intervals_below(account, pool.pk, now - length, now)
    return int(own.aggregate(use=use_between(now - length, now))["use"])


def _moved_since(moment: datetime) -> set[int]:
    moves = AuditEvent.objects.filter(action="account.move", at__gte=moment)
    return set(moves.values_list("subject_id", flat=True))


def _payers_below(account_ids: Collection[int]) -> QuerySet[Allocation]:
    """Projects' allocations, by where the projects stand now."""
    below = "/({})/".format("|".join(map(str, account_ids)))
    return Allocation.objects.filter(account__is_project=True, account__lineage__regex=below)


def payers_since(account_ids: Collection[int], since: datetime) -> QuerySet[Allocation]:
    """All that may have paid for use below the accounts. Naming them spares reading the whole lab's use."""
    return _payers_below({*account_ids, *_moved_since(since)})


def _intervals_below(
    account: Account, pool_id: int, start: datetime, end: datetime
) -> QuerySet[FundedInterval]:
    payers = payers_since([account.pk], start).filter(pool=pool_id)
    return overlapping(start, end).filter(allocation__in=payers, lineage__contains=f"/{account.pk}/")


def _use_by_projects(charged: Mapping[int, int], now: datetime) -> Counter[int]:
    """By allocation: what it has been charged, and the cost so far of its runs."""
    running = FundedInterval.objects.filter(ends_at=None, allocation__in=charged).values_list("allocation")
    used = Counter(charged)
    for allocation_id, use in running.annotate(use=use_between(from_seconds(0), now)):
        used[allocation_id] += int(use)
    return used


def _use_below_parents(allocations: Sequence[Allocation], since: datetime, now: datetime) -> Counter[int]:
    """Only projects are charged, so a parent shows the use below it during its period."""
    by_period: dict[Bounds, list[Allocation]] = {}
    for allocation in allocations:
        bounds = max(allocation.starts_at, since), min(allocation.ends_at, now)
        by_period.setdefault(bounds, []).append(allocation)
    by_period = {(start, end): group for (start, end), group in by_period.items() if start < end}
    used: Counter[int] = Counter()
    if not by_period:
        return used

    account_ids = {allocation.account_id for allocation in allocations}
    for period, pool_id, lineage, use in _use_by_lineage(account_ids, list(by_period), now):
        ancestors = ids_in(lineage)
        for allocation in by_period[period]:
            if allocation.pool_id == pool_id and allocation.account_id in ancestors:
                used[allocation.pk] += use
    return _shared_by_weight(used, by_period)


def _use_by_lineage(
    account_ids: Collection[int], periods: Sequence[Bounds], now: datetime
) -> Iterator[tuple[Bounds, int, str, int]]:
    """Parts of the use below the accounts: each with its period, pool and lineage.

    An allocation's own sum stands in for its intervals if no period cuts through it, and its project has
    stayed in its place. That is the usual case, and costs the same however many runs it has paid for.
    """
    first = min(start for start, _ in periods)
    moved = _moved_since(first)
    last_cut = max(start if end == now else end for start, end in periods)
    payers = _payers_below({*account_ids, *moved}).values_list(
        "id", "pool", "account__lineage", "starts_at", "charged", named=True
    )
    whole = {
        payer.id: payer
        for payer in payers
        if payer.starts_at >= last_cut and moved.isdisjoint(ids_in(payer.account__lineage))
    }
    sums_of_whole = _use_by_projects({payer.id: payer.charged for payer in whole.values()}, now)
    for start, end in periods:
        for payer in whole.values() if end == now else []:
            yield (start, end), payer.pool, payer.account__lineage, sums_of_whole[payer.id]

    intervals = overlapping(first, now).filter(allocation__in={payer.id for payer in payers} - whole.keys())
    sums = (use_between(*period) for period in periods)
    by_lineage = intervals.values_list("allocation__pool", "lineage")
    for pool_id, lineage, *uses in by_lineage.annotate(**{f"use_{at}": each for at, each in enumerate(sums)}):
        for period, use in zip(periods, uses, strict=True):
            yield period, pool_id, lineage, int(use)


def _shared_by_weight(used: Counter[int], by_period: dict[Bounds, list[Allocation]]) -> Counter[int]:
    """A group's allocations that overlap each get their part of the use, and not all of it."""
    accounts = {allocation.account_id for group in by_period.values() for allocation in group}
    rates: dict[tuple[int, int], list[Rate]] = defaultdict(list)
    for rate in Rate.objects.filter(allocation__account__in=accounts).select_related("allocation"):
        rates[rate.allocation.account_id, rate.allocation.pool_id].append(rate)

    for (start, end), group in by_period.items():
        bounds = to_seconds(start), to_seconds(end)
        for allocation in group:
            together = rates[allocation.account_id, allocation.pool_id]
            own = weight_of(rate for rate in together if rate.allocation_id == allocation.pk).area(*bounds)
            if whole := weight_of(together).area(*bounds):
                used[allocation.pk] = round(used[allocation.pk] * own / whole)
    return used


def _weight_to_show(allocation: Allocation, now: datetime) -> float:
    """Its weight now or, if it has yet to begin, the weight that it will begin with."""
    return effective_weight([allocation]).at(to_seconds(max(now, allocation.starts_at)))


def _paced(allocation: Allocation, now: datetime) -> int:
    length = clock.seconds_between(allocation.starts_at, allocation.ends_at)
    gone = min(max(0, clock.seconds_between(allocation.starts_at, now)), length)
    return allocation.granted * gone // length if length else allocation.granted
