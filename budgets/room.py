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
from .weights import effective_weight, granted_weight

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

    @property
    def offered_weight(self) -> float:
        """The parent's mean weight."""
        return self.offered.area(self.start, self.end) / (self.end - self.start)

    def missing_weight(self, gpu_seconds: int) -> float:
        """The weight, over what remains of the period, that the parent lacks for a grant."""
        by_weight = self.period.weight_of(gpu_seconds) - self.tightest.level
        by_hours = (gpu_seconds - self.ungranted_seconds) / (self.end - self.start)
        return max(0.0, by_weight, by_hours)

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
                "Hours that are spent, or were meant for time that has passed, do not come back."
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
        # What was granted in the past did fit then, even if the pool has shrunk since.
        past = granted_weight(granted).steps(first, to_seconds(clock.now()))
        was_larger_by = Timeline(step._replace(level=max(0, step.level - pool.gpus)) for step in past)
        offered_seconds = (offered + was_larger_by).total_area()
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


def overcommitment(pool: Pool, in_service: int) -> str:
    """Says so if the pool has shrunk below what was granted."""
    now = clock.now()
    top_level = Allocation.objects.active(now).filter(pool=pool, account__parent__parent=None)
    granted = effective_weight(top_level.prefetch_related("rates")).at(to_seconds(now))
    kept = kept_fraction(granted, min(pool.gpus, in_service))
    if kept == 1:
        return ""
    return (
        f"{pool} has {format_gpus(min(pool.gpus, in_service))} in service, "
        f"and {format_gpus(granted)} of weight "
        f"are granted. The shortfall is shared by weight: every account's counts at {kept:.0%}."
    )


def kept_fraction(granted: float, available: int) -> float:
    """With no GPU at all there is nothing to share, and weights are left to show what was decided."""
    return available / granted if 0 < available < granted - WEIGHT_TOLERANCE else 1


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
