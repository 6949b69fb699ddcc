"""The hours that a parent has received and granted, summed over periods that overlap.

A child whose allocation spans two of its parent's can spend its hours in either, so the two count as one.
"""

from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Max, Min, Sum

from budgets.models import Account, Pool, Rate
from gpuportal.core import audit, clock

from .periods import Period


@dataclass
class LinkedPeriod:
    starts_at: datetime
    ends_at: datetime
    # GPU-seconds. Negative if the children have more than the parent.
    ungranted: float = 0
    allocation_ids: list[int] = field(default_factory=list)


def linked_periods(parent: Account, pool: Pool, *, joined_by: Period | None = None) -> list[LinkedPeriod]:
    """`joined_by` is the period of a grant that is yet to be made.

    The root has the pool's GPUs at all times. Its periods from before the pool was last resized are left out.
    """
    rates = Rate.objects.filter(allocation__pool=pool).exclude(kind=Rate.Kind.SPENT)
    parts = [LinkedPeriod(joined_by.starts_at, joined_by.ends_at)] if joined_by else []
    for sign, side in [(1, rates.filter(allocation__account=parent)), (-1, rates.filter(parent=parent))]:
        sums = side.values_list("allocation").annotate(Min("starts_at"), Max("ends_at"), Sum("gpu_seconds"))
        parts += [LinkedPeriod(start, end, sign * amount, [pk]) for pk, start, end, amount in sums]

    linked: list[LinkedPeriod] = []
    for part in sorted(parts, key=lambda part: part.starts_at):
        if linked and part.starts_at < (last := linked[-1]).ends_at:
            last.ends_at = max(last.ends_at, part.ends_at)
            last.ungranted += part.ungranted
            last.allocation_ids += part.allocation_ids
        else:
            linked.append(part)
    if not parent.is_root:
        return linked

    for each in linked:
        each.ungranted += pool.gpus * clock.seconds_between(each.starts_at, each.ends_at)
    resized_at = audit.history(pool).filter(action="pool.resize").values_list("at", flat=True).last()
    if resized_at is None:
        return linked
    before = set(rates.filter(parent=parent, made_at__lte=resized_at).values_list("allocation", flat=True))
    return [each for each in linked if before.isdisjoint(each.allocation_ids)]
