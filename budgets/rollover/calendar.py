"""Where one period ends and the next begins, as far as an account's children show it."""

from collections import defaultdict
from datetime import datetime, timedelta

from django.utils import timezone

from budgets.models import Account, Allocation, Pool
from budgets.periods import Period
from budgets.weights import own_weight
from gpuportal.core import clock
from gpuportal.core.clock import to_seconds

MONTHS = 3
# A period that ended up to this long ago, with little after it, is still the one to plan from.
LATEST = timedelta(days=45)


def turning_point(account: Account, pool: Pool) -> datetime | None:
    """When most of the children's weight ends, or ended if the plan is late. None if they have had none."""
    now = clock.now()
    recent = Allocation.objects.filter(
        pool=pool, account__parent=account, starts_at__lte=now, ends_at__gt=now - LATEST
    )
    ending: dict[datetime, float] = defaultdict(float)
    for allocation in recent.prefetch_related("rates"):
        ending[allocation.ends_at] += own_weight([allocation]).at(to_seconds(allocation.ends_at) - 1)

    ahead = {end: weight for end, weight in ending.items() if end > now}
    heaviest = max(ending, key=ending.__getitem__, default=None)
    if heaviest and heaviest <= now and sum(ahead.values()) < ending[heaviest] / 2:
        return heaviest
    return max(ahead, key=ahead.__getitem__, default=None)


def next_period(account: Account, pool: Pool) -> Period:
    """Three months from the turning point, without days that have passed."""
    turn = turning_point(account, pool)
    return Period.of_months(timezone.localdate(turn or clock.now()), MONTHS).from_today()
