"""What each account of a pool is entitled to and has used: the two halves of its standing."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from budgets.accounting.capacity import kept_fraction
from budgets.accounting.timeline import Timeline
from budgets.accounting.weights import effective_weight
from budgets.models import Allocation, Pool, ids_in
from gpuportal.core.clock import to_seconds

from .usage import overlapping, use_between


@dataclass
class Share:
    weight: float = 0.0
    # What the weight gave over the window, and the funded use in it, in GPU-seconds.
    entitled: float = 0.0
    used: int = 0
    used_by_member: Counter[int] = field(default_factory=Counter)


def shares(pool: Pool, now: datetime, window_s: int, *, in_service: int | None = None) -> dict[int, Share]:
    """By account, in three queries. An account with neither weight nor use gets an empty share."""
    since = now - timedelta(seconds=window_s)
    result: dict[int, Share] = defaultdict(Share)

    by_account: dict[int, list[Allocation]] = defaultdict(list)
    top_level = set()
    recent = Allocation.objects.filter(pool=pool, ends_at__gt=since, starts_at__lte=now)
    for allocation in recent.select_related("account").prefetch_related("rates"):
        by_account[allocation.account_id].append(allocation)
        if allocation.account.depth == 1:
            top_level.add(allocation.account_id)
    for account_id, allocations in by_account.items():
        weight = effective_weight(allocations)
        result[account_id].weight = weight.at(to_seconds(now))
        result[account_id].entitled = _entitled(weight, to_seconds(since), to_seconds(now))

    # When a pool shrinks below what was granted, everyone's weight shrinks in proportion.
    granted = sum(result[account_id].weight for account_id in top_level)
    kept = kept_fraction(granted, pool.gpus if in_service is None else min(pool.gpus, in_service))
    for share in result.values():
        share.weight *= kept

    intervals = overlapping(since, now).filter(allocation__pool=pool)
    by_user = intervals.values_list("lineage", "user", "booking")
    for lineage, user_id, booking_id, used in by_user.annotate(used=use_between(since, now)):
        accounts = ids_in(lineage)
        for account_id in accounts:
            result[account_id].used += int(used)
        if booking_id is None:  # a booking is the whole project's
            result[accounts[-1]].used_by_member[user_id] += int(used)
    return result


def _entitled(weight: Timeline, since: int, now: int) -> float:
    """Days before the account had any weight count at today's, or its first job would ruin its standing."""
    first_weighted = next((step.start for step in weight.steps(since, now) if step.level > 0), now)
    return weight.at(now) * (first_weighted - since) + weight.area(first_weighted, now)
