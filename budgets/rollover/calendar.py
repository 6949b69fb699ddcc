"""Where one period ends and the next begins, as far as an account's children show it."""

from collections import defaultdict
from datetime import datetime, timedelta

from budgets.accounting import midnights
from budgets.accounting.periods import Period
from budgets.accounting.timeline import Timeline
from budgets.accounting.weights import own_weight
from budgets.models import Account, Allocation, Pool
from gpuportal.core import clock
from gpuportal.core.clock import to_seconds

MONTHS = 3
# A period that ended up to this long ago, with little after it, is still the one to plan from.
LATEST = timedelta(days=45)
# Less than this is an exception within a period, and says nothing about the next.
WEEK = timedelta(days=7)


def turning_point(account: Account, pool: Pool) -> datetime | None:
    """When most of the children's weight ends, or ended if the plan is late. None if they have had none."""
    now = clock.now()
    recent = Allocation.objects.filter(
        pool=pool, account__parent=account, starts_at__lte=now, ends_at__gt=now - LATEST
    )
    ending: dict[datetime, float] = defaultdict(float)
    for allocation in recent.prefetch_related("rates"):
        end = allocation.ends_at
        ending[end] += own_weight([allocation]).area(to_seconds(end - WEEK), to_seconds(end))

    ahead = {end: weight for end, weight in ending.items() if end > now}
    heaviest = max(ending, key=ending.__getitem__, default=None)
    if heaviest and heaviest <= now and sum(ahead.values()) < ending[heaviest] / 2:
        return heaviest
    return max(ahead, key=ahead.__getitem__, default=None)


def next_period(account: Account, pool: Pool) -> Period:
    """The one that is already planned, above or here. Or else from the turning point, without past days."""
    now = clock.now()
    planned = Allocation.objects.filter(pool=pool, is_planned=True, starts_at__gt=now).order_by(
        "starts_at", "-id"
    )
    if earlier := planned.filter(account=account).first() or planned.filter(account__parent=account).first():
        return earlier.period
    usual = Period.of_months(midnights.day_at(turning_point(account, pool) or now), MONTHS).from_today()
    return _within_own_budget(usual, account, pool)


def _within_own_budget(usual: Period, account: Account, pool: Pool) -> Period:
    """An account can give out only what it has. So its own next allocation sets the dates, if it has one."""
    own = Allocation.objects.filter(
        pool=pool, account=account, starts_at__lt=usual.ends_at, ends_at__gte=usual.starts_at + WEEK
    )
    start, end = to_seconds(usual.starts_at), to_seconds(usual.ends_at)
    main = max(
        own.prefetch_related("rates"), key=lambda each: own_weight([each]).area(start, end), default=None
    )
    if main is None:
        return usual
    if main.starts_at >= usual.starts_at and main.state == "upcoming":
        return main.period if main.ends_at - main.starts_at >= WEEK else usual
    return Period(usual.first_day, min(usual.last_day, main.period.last_day))


def usual_level(weight: Timeline, start: int, end: int) -> float:
    """The median over that time, so that a few days with more or less do not count."""
    seconds = 0
    for step in sorted(weight.steps(start, end), key=lambda step: step.level):
        seconds += step.end - step.start
        if 2 * seconds > end - start:
            return step.level
    return 0.0
