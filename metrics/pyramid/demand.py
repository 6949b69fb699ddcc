"""What funded jobs asked for, and so what each account was owed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from budgets.accounting.timeline import Span, Timeline
from budgets.accounting.weights import effective_weight
from budgets.models import Allocation, Pool, ids_in
from scheduling.models import Demand

from .holdings import Held
from .spans import Window, within
from .sums import Sums


class Ask(NamedTuple):
    job_id: int
    lineage: str
    span: Span


def asks_during(pool: Pool, window: Window) -> list[Ask]:
    demands = Demand.objects.during(window.period.starts_at, window.period.ends_at).filter(pool=pool)
    rows = demands.values_list("job", "lineage", "starts_at", "ends_at", "gpus")
    return [Ask(job_id, lineage, window.cut(*stretch)) for job_id, lineage, *stretch in rows]


def waiting_gpus(asks: Sequence[Ask], holders: Sequence[Held]) -> Timeline:
    runs_of = defaultdict(list)
    for holder in holders:
        runs_of[holder.job_id].append(holder.span)
    running = Timeline(
        within(ask.span, run.start, run.end) for ask in asks for run in runs_of.get(ask.job_id, ())
    )
    return Timeline(ask.span for ask in asks) - running


def count_deliveries(
    sums: Sums, pool: Pool, window: Window, asks: Sequence[Ask], holders: Sequence[Held]
) -> None:
    """Owed is, moment by moment, the lesser of an account's weight and the funded demand in and below it."""
    for holder in holders:
        for lineage, gpu_seconds in holder.paid.items():
            in_vain, refunded = holder.paid_in_vain[lineage], holder.refunded[lineage]
            for account_id in ids_in(lineage)[1:]:
                counts = sums[f"account:{account_id}"]
                # Refunded time was delivered when it was held, and a refund does not change the past.
                counts["delivered"] += gpu_seconds - in_vain + refunded
                counts["refunded"] += refunded
                counts["thrown_away"] += in_vain

    asked: dict[int, list[Span]] = defaultdict(list)
    for ask in asks:
        for account_id in ids_in(ask.lineage)[1:]:
            asked[account_id].append(ask.span)
    allocations: dict[int, list[Allocation]] = defaultdict(list)
    active = Allocation.objects.filter(
        pool=pool, starts_at__lt=window.period.ends_at, ends_at__gt=window.period.starts_at
    )
    for allocation in active.prefetch_related("rates"):
        allocations[allocation.account_id].append(allocation)

    for account_id, spans in asked.items():
        steps = window.steps(effective_weight(allocations[account_id]), Timeline(spans))
        sums[f"account:{account_id}"]["owed"] = round(sum(seconds * min(levels) for seconds, levels in steps))
