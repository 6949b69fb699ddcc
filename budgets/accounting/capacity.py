"""Rule 1, budgets nest: how much an account has left to grant to its children."""

from dataclasses import dataclass

from django.db.models import QuerySet
from django.utils import formats

from budgets.models import Account, Allocation, Pool, Rate
from gpuportal.core import clock
from gpuportal.core.clock import from_seconds, to_seconds
from gpuportal.core.errors import Refused
from gpuportal.core.lib.amounts import format_gpu_hours, format_gpus, format_most_hours, rounded_down
from gpuportal.core.lib.durations import HOUR

from . import midnights
from .linked_periods import linked_periods
from .periods import Period
from .timeline import Span, Timeline
from .weights import effective_weight, hours_of, weight_of

# Weights are floats, so those that fill a parent exactly may add up to slightly more than it has.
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
        return max(0, min(int(round(self.free_weight * self.period.seconds, 1)), self.ungranted_seconds))

    @property
    def most_hours(self) -> float:
        return rounded_down(self.most_gpu_seconds / HOUR)

    @property
    def offered_weight(self) -> float:
        """The parent's mean weight."""
        return self.offered.area(self.start, self.end) / (self.end - self.start)

    def missing_weight(self, gpu_seconds: int) -> float:
        """The weight, over what remains of the period, that the parent lacks for a grant."""
        by_weight = self.period.weight_of(gpu_seconds) - self.tightest.level
        by_hours = (gpu_seconds - self.ungranted_seconds) / self.period.seconds
        return max(0.0, by_weight, by_hours)

    def hours_with(self, weight: float) -> int:
        """The GPU-seconds of a grant of this weight, over the whole period even if part of it has passed."""
        return round(weight * self.period.seconds)

    def shortfall(self, gpu_seconds: int) -> str:
        """Why a grant over the period does not fit, or nothing if it does."""
        weight = self.period.weight_of(gpu_seconds)
        if weight > self.free_weight + WEIGHT_TOLERANCE:
            day = formats.date_format(midnights.day_at(from_seconds(self.tightest.start)))
            return (
                f"That is a weight of {format_gpus(weight)}, and {self.parent} has "
                f"{format_gpus(self.free_weight)} left on {day}. "
                f"At most {format_most_hours(self.most_gpu_seconds)} GPU-hours fit in this period."
            )
        if gpu_seconds > self.ungranted_seconds + SECONDS_TOLERANCE:
            return (
                f"{self.parent} has only {format_most_hours(self.most_gpu_seconds)} GPU-hours left to grant. "
                "The weight would fit, but hours that are spent, or were meant for time that has passed, "
                "do not come back."
            )
        return ""


def room_in(parent: Account, pool: Pool, period: Period) -> Room:
    start, end = to_seconds(max(period.starts_at, clock.now())), to_seconds(period.ends_at)
    received, given = _rates_around(parent, pool)

    # Hours are compared over the whole life of the budget that the grant would come from.
    # The root has no allocations of its own, so its children's give the bounds.
    sources = weight_of(_touching(given if parent.is_root else received, start, end))
    first, last = min([to_seconds(period.starts_at), *sources.times]), max([end, *sources.times])
    given_rates = _touching(given, first, last)
    granted = weight_of(given_rates)

    if parent.is_root:
        offered = Timeline([Span(first, last, pool.gpus)])
        # What was granted in the past did fit then, even if the pool has shrunk since.
        past = granted.steps(first, to_seconds(clock.now()))
        hours = offered + Timeline(step._replace(level=max(0, step.level - pool.gpus)) for step in past)
    else:
        received_rates = _touching(received, first, last)
        offered, hours = weight_of(received_rates), hours_of(received_rates)
    ungranted = round((hours - hours_of(given_rates)).area(first, last))
    for linked in linked_periods(parent, pool, joined_by=period):
        if linked.starts_at <= period.starts_at < linked.ends_at:
            ungranted = min(ungranted, round(linked.ungranted))
    return Room(parent, period, start, end, offered, granted, ungranted)


def require_children_fit(parent: Account, pool: Pool) -> None:
    """Refuse a change, already written in this transaction, that leaves a parent overcommitted."""
    now = clock.now()
    received, given = (rates.filter(ends_at__gt=now) for rates in _rates_around(parent, pool))
    granted = weight_of(given)
    if not granted.times:
        return
    start, end = to_seconds(now), granted.times[-1]
    offered = Timeline([Span(start, end, pool.gpus)]) if parent.is_root else weight_of(received)
    tightest = (offered - granted).lowest(start, end)
    if tightest.level < -WEIGHT_TOLERANCE:
        day = formats.date_format(midnights.day_at(from_seconds(tightest.start)))
        raise Refused(
            f"The accounts in {parent} would have {format_gpus(-tightest.level)} more weight in {pool} "
            f"than it has, on {day}. Grant it more, or cut their allocations."
        )


def require_hours_fit(parent: Account, pool: Pool, period: Period, *, grants: int = 1) -> None:
    """Refuse a written change that grants more hours than the parent has. Allow a second for each grant."""
    if (lacking := -room_in(parent, pool, period).ungranted_seconds) > grants * SECONDS_TOLERANCE:
        raise Refused(f"{parent} lacks {format_gpu_hours(lacking)} in {pool} for that.")


def overcommitment(pool: Pool, in_service: int) -> str:
    """A warning if the pool has fewer GPUs in service than the weight that was granted. Otherwise ""."""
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
    """The fraction of their weights that accounts keep when the pool has too few GPUs.

    With no GPUs at all it is 1, so that weights still show what was granted.
    """
    return available / granted if 0 < available < granted - WEIGHT_TOLERANCE else 1


def _rates_around(parent: Account, pool: Pool) -> tuple[QuerySet[Rate], QuerySet[Rate]]:
    """The rates that the account received, and those that it gave, even to children that have since moved."""
    rates = Rate.objects.filter(allocation__pool=pool)
    return rates.filter(allocation__account=parent), rates.filter(parent=parent)


def _touching(rates: QuerySet[Rate], start: int, end: int) -> list[Rate]:
    return list(rates.filter(starts_at__lt=from_seconds(end), ends_at__gt=from_seconds(start)))
