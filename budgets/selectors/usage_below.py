"""Only projects are charged, so a parent's allocation shows the use below it during its period."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

from budgets.accounting.weights import weight_of
from budgets.models import Allocation, FundedInterval, Rate, ids_in
from gpuportal.core.clock import seconds_between, to_seconds

from .usage import moved_since, overlapping, payers_below, use_between, use_by_projects

Bounds = tuple[datetime, datetime]


def use_below_parents(allocations: Sequence[Allocation], since: datetime, now: datetime) -> Counter[int]:
    """Runs' GPU-seconds, by allocation."""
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


def booked_below_parents(allocations: Sequence[Allocation], within: Bounds | None = None) -> Counter[int]:
    """Bookings' GPU-seconds in each allocation's period, also those that lie ahead, by allocation."""
    booked: Counter[int] = Counter()
    if not allocations:
        return booked
    first, last = within or (
        min(each.starts_at for each in allocations),
        max(each.ends_at for each in allocations),
    )
    paid = overlapping(first, last).filter(run_id=None)
    rows = paid.values_list("allocation__pool", "lineage", "gpus", "starts_at", "ends_at")
    by_account = defaultdict(list)
    for allocation in allocations:
        by_account[allocation.pool_id, allocation.account_id].append(allocation)
    for pool_id, lineage, gpus, start, end in rows:
        for allocation in (each for pk in ids_in(lineage) for each in by_account[pool_id, pk]):
            inside_s = seconds_between(
                max(start, allocation.starts_at, first), min(end or start, allocation.ends_at, last)
            )
            booked[allocation.pk] += gpus * max(0, inside_s)

    by_period: dict[Bounds, list[Allocation]] = defaultdict(list)
    for allocation in allocations:
        if booked[allocation.pk]:
            by_period[allocation.starts_at, allocation.ends_at].append(allocation)
    return _shared_by_weight(booked, by_period)


def _use_by_lineage(
    account_ids: Collection[int], periods: Sequence[Bounds], now: datetime
) -> Iterator[tuple[Bounds, int, str, int]]:
    """Parts of the use below the accounts: each with its period, pool and lineage.

    An allocation's own sum stands in for its intervals if no period cuts through it, and its project has
    stayed in its place. That is the usual case, and costs the same however many runs it has paid for.
    """
    first = min(start for start, _ in periods)
    moved = moved_since(first)
    last_cut = max(start if end == now else end for start, end in periods)
    payers = payers_below({*account_ids, *moved}).values_list(
        "id", "pool", "account__lineage", "starts_at", "charged", named=True
    )
    whole = {
        payer.id: payer
        for payer in payers
        if payer.starts_at >= last_cut and moved.isdisjoint(ids_in(payer.account__lineage))
    }
    sums_of_whole = use_by_projects({payer.id: payer.charged for payer in whole.values()}, now)
    for paid in FundedInterval.objects.filter(run_id=None, ends_at__gt=last_cut) if whole else []:
        sums_of_whole[paid.allocation_id] -= paid.cost_until(paid.ends_at or now)
    for start, end in periods:
        for payer in whole.values() if end == now else []:
            yield (start, end), payer.pool, payer.account__lineage, sums_of_whole[payer.id]

    others = {payer.id for payer in payers} - whole.keys()
    intervals = overlapping(first, now).filter(allocation__in=others, run_id__isnull=False)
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
