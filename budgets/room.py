"""Rule 1, budgets nest: how much an account has left to grant to its children."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet
from django.utils import formats, timezone

from gpuportal.core import clock
from gpuportal.core.amounts import format_gpus, format_hours
from gpuportal.core.clock import from_seconds, to_seconds
from gpuportal.core.errors import Refused

from .models import Account, Allocation, Pool
from .periods import Period
from .timeline import Span, Timeline
from .weights import granted_weight

# Weights are quotients, so those that fill a parent exactly may add up to a hair more.
WEIGHT_TOLERANCE = 1e-6
SECONDS_TOLERANCE = 1


@dataclass(frozen=True)
class Room:
    """What a parent has left in one pool, over what remains of a period."""

    parent: Account
    period: Period
    start: int
    end: int
    offered: Timeline
    granted: Timeline
    ungranted_seconds: int

    @property
    def tightest(self) -> Span:
        return (self.offered - self.granted).lowest(self.start, self.end)

    @property
    def free_weight(self) -> float:
        return max(0.0, self.tightest.level)

    @property
    def most_gpu_seconds(self) -> int:
        """The largest grant over the period that would fit."""
        return max(0, min(int(self.free_weight * self.period.seconds), self.ungranted_seconds))

    def shortfall(self, gpu_seconds: int) -> str:
        """Why a grant over the period does not fit, or nothing if it does."""
        weight = self.period.weight_of(gpu_seconds)
        if weight > self.free_weight + WEIGHT_TOLERANCE:
            day = formats.date_format(timezone.localdate(from_seconds(self.tightest.start)))
            return (
                f"That is a weight of {format_gpus(weight)}, and {self.parent} has "
                f"{format_gpus(self.free_weight)} left on {day}. "
                f"At most {format_hours(self.most_gpu_seconds)} GPU-hours fit in this period."
            )
        if gpu_seconds > self.ungranted_seconds + SECONDS_TOLERANCE:
            return (
                f"{self.parent} has only {format_hours(self.most_gpu_seconds)} GPU-hours left to grant. "
                "Hours that were spent ahead of their pace do not come back."
            )
        return ""


def room_in(parent: Account, pool: Pool, period: Period) -> Room:
    starts_at, ends_at = max(period.starts_at, clock.now()), period.ends_at
    own = Allocation.objects.filter(pool=pool, account=parent)
    childrens = Allocation.objects.filter(pool=pool, account__parent=parent)

    # Hours are compared over the whole life of the budget that the grant would come from.
    # The root has no allocations of its own, so its children's give the bounds.
    sources = granted_weight(_touching(childrens if parent.is_root else own, starts_at, ends_at))
    first = min([to_seconds(period.starts_at), *sources.times])
    last = max([to_seconds(ends_at), *sources.times])
    granted = _touching(childrens, from_seconds(first), from_seconds(last))

    if parent.is_root:
        offered = Timeline([Span(first, last, pool.gpus)])
        offered_seconds = offered.total_area()
    else:
        received = _touching(own, from_seconds(first), from_seconds(last))
        offered, offered_seconds = granted_weight(received), _hours_within(received, first, last)

    ungranted = round(offered_seconds - _hours_within(granted, first, last))
    return Room(
        parent,
        period,
        to_seconds(starts_at),
        to_seconds(ends_at),
        offered,
        granted_weight(granted),
        ungranted,
    )


def require_children_fit(parent: Account, pool: Pool) -> None:
    """Refuse a change, already written in this transaction, that leaves a parent overcommitted."""
    now = clock.now()
    current = Allocation.objects.filter(pool=pool, ends_at__gt=now).prefetch_related("rates")
    granted = granted_weight(current.filter(account__parent=parent))
    if not granted.times:
        return
    start, end = to_seconds(now), granted.times[-1]
    if parent.is_root:
        offered = Timeline([Span(start, end, pool.gpus)])
    else:
        offered = granted_weight(current.filter(account=parent))
    tightest = (offered - granted).lowest(start, end)
    if tightest.level < -WEIGHT_TOLERANCE:
        day = formats.date_format(timezone.localdate(from_seconds(tightest.start)))
        raise Refused(
            f"The accounts in {parent} would have {format_gpus(-tightest.level)} more weight in {pool} "
            f"than it has, on {day}. Cut their allocations first."
        )


def _touching(allocations: QuerySet[Allocation], starts_at: datetime, ends_at: datetime) -> list[Allocation]:
    """By their rates, so that one which was ended early still counts for the time that it was meant for."""
    touching = allocations.filter(rates__starts_at__lt=ends_at, rates__ends_at__gt=starts_at)
    return list(touching.distinct().prefetch_related("rates"))


def _hours_within(allocations: Sequence[Allocation], start: int, end: int) -> float:
    """An allocation that lies partly outside the bounds counts in proportion to its weight inside."""
    total = 0.0
    for allocation in allocations:
        weight = granted_weight([allocation])
        whole = weight.total_area()
        part = weight.area(start, end) / whole if whole > SECONDS_TOLERANCE else 1
        total += part * max(allocation.granted, allocation.charged)
    return total
