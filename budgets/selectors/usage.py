"""Funded use, summed from stored intervals. Nothing here depends on when the dispatcher last ran."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from django.db.models import F, Q, QuerySet, Sum, Value
from django.db.models.functions import Coalesce, Greatest, Least

from budgets.models import Account, Allocation, FundedInterval, Pool
from gpuportal.core import clock
from gpuportal.core.clock import from_seconds, to_seconds
from gpuportal.core.database import Seconds
from gpuportal.core.models import AuditEvent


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


def recent_use(account: Account, pool: Pool, length: timedelta) -> int:
    """Funded GPU-seconds in and below an account."""
    now = clock.now()
    own = _intervals_below(account, pool.pk, now - length, now)
    return int(own.aggregate(use=use_between(now - length, now))["use"])


def moved_since(moment: datetime) -> set[int]:
    moves = AuditEvent.objects.filter(action="account.move", at__gte=moment)
    return set(moves.values_list("subject_id", flat=True))


def payers_below(account_ids: Collection[int]) -> QuerySet[Allocation]:
    """Projects' allocations, by where the projects stand now."""
    below = "/({})/".format("|".join(map(str, account_ids)))
    return Allocation.objects.filter(account__is_project=True, account__lineage__regex=below)


def payers_since(account_ids: Collection[int], since: datetime) -> QuerySet[Allocation]:
    """All that may have paid for use below the accounts. Naming them spares reading the whole lab's use."""
    return payers_below({*account_ids, *moved_since(since)})


def _intervals_below(
    account: Account, pool_id: int, start: datetime, end: datetime
) -> QuerySet[FundedInterval]:
    payers = payers_since([account.pk], start).filter(pool=pool_id)
    return overlapping(start, end).filter(allocation__in=payers, lineage__contains=f"/{account.pk}/")


def use_by_projects(charged: Mapping[int, int], now: datetime) -> Counter[int]:
    """By allocation: what it has been charged, and the cost so far of its runs."""
    running = FundedInterval.objects.filter(ends_at=None, allocation__in=charged).values_list("allocation")
    used = Counter(charged)
    for allocation_id, use in running.annotate(use=use_between(from_seconds(0), now)):
        used[allocation_id] += int(use)
    return used
