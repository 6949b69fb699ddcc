"""Idle hours: GPU time that was paid for while the GPU did nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from budgets.models import Allocation, ids_in
from budgets.selectors.usage import payers_since

from .models import AllocationActivity


@dataclass(frozen=True)
class Idleness:
    """GPU-seconds. With nothing sampled, idleness is unknown."""

    sampled: int = 0
    idle: int = 0


def idleness(allocations: Sequence[Allocation]) -> dict[int, Idleness]:
    """By allocation. A group's is that of its projects' allocations during its period."""
    if not allocations:
        return {}
    since = min(each.starts_at for each in allocations)
    payers = payers_since({each.account_id for each in allocations}, since).filter(ends_at__gt=since)
    rows = AllocationActivity.objects.filter(allocation__in=payers).values_list(
        *("allocation", "allocation__pool", "allocation__starts_at", "lineage"),
        *("sampled_gpu_seconds", "idle_gpu_seconds"),
    )

    sampled: Counter[int] = Counter()
    idle: Counter[int] = Counter()
    for payer_id, pool_id, payer_starts_at, lineage, sampled_seconds, idle_seconds in rows:
        for each in allocations:
            is_above = each.account_id in ids_in(lineage)[:-1] and each.pool_id == pool_id
            if each.pk == payer_id or (is_above and each.starts_at <= payer_starts_at < each.ends_at):
                sampled[each.pk] += sampled_seconds
                idle[each.pk] += idle_seconds
    return {each.pk: Idleness(sampled[each.pk], idle[each.pk]) for each in allocations}
