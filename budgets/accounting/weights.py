"""Allocations as weights over time. Prefetch `rates` on the allocations that you pass in."""

from collections import defaultdict
from collections.abc import Iterable

from budgets.models import Allocation, Rate
from gpuportal.core.clock import to_seconds

from .timeline import Span, Timeline


def weight_of(rates: Iterable[Rate]) -> Timeline:
    """What was granted, over whole periods, spent or not."""
    return Timeline(
        Span(to_seconds(rate.starts_at), to_seconds(rate.ends_at), rate.weight)
        for rate in rates
        if rate.kind != Rate.Kind.SPENT
    )


def hours_of(rates: Iterable[Rate]) -> Timeline:
    """Each rate's hours, spread evenly over its days. An area under this is the hours meant for that time."""
    bounds = ((to_seconds(rate.starts_at), to_seconds(rate.ends_at), rate.gpu_seconds) for rate in rates)
    return Timeline(Span(start, end, amount / (end - start)) for start, end, amount in bounds if start < end)


def granted_weight(allocations: Iterable[Allocation]) -> Timeline:
    return weight_of(rate for allocation in allocations for rate in allocation.rates.all())


def own_weight(allocations: Iterable[Allocation]) -> Timeline:
    """The allocations' weight over time, as if nothing were lent or borrowed."""
    return weight_of(rate for each in allocations for rate in each.rates.all() if rate.kind != Rate.Kind.LOAN)


def loans_of(allocation: Allocation) -> dict[int, Timeline]:
    """The allocation's loans, by the other allocation's id: positive if borrowed, and negative if lent."""
    loans: dict[int, list[Rate]] = defaultdict(list)
    for rate in allocation.rates.all():
        if rate.counterpart_id:
            loans[rate.counterpart_id].append(rate)
    return {other: weight_of(rates) for other, rates in loans.items()}


def unlent_weight(allocation: Allocation) -> Timeline:
    """The allocation's own weight less what it has lent. Borrowed weight cannot be passed on."""
    loans = [line for line in loans_of(allocation).values() if line.times]
    lent = Timeline(
        step for line in loans for step in line.steps(line.times[0], line.times[-1]) if step.level < 0
    )
    return own_weight([allocation]) + lent


def effective_weight(allocations: Iterable[Allocation]) -> Timeline:
    """The weight that the scheduler uses: from when it was granted, and not while its hours are spent."""
    return Timeline(
        Span(
            to_seconds(max(rate.starts_at, rate.made_at)),
            to_seconds(min(rate.ends_at, allocation.spent_at or rate.ends_at)),
            rate.weight,
        )
        for allocation in allocations
        for rate in allocation.rates.all()
    )
