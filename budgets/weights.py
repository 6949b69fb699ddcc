"""Allocations as weights over time. Prefetch `rates` for all of these."""

from collections.abc import Collection, Iterable

from gpuportal.core.clock import to_seconds

from .models import Allocation, Rate
from .timeline import Span, Timeline


def granted_weight(allocations: Iterable[Allocation], *, without: Collection[Rate.Kind] = ()) -> Timeline:
    """What was granted, over whole periods, spent or not."""
    return Timeline(
        Span(to_seconds(rate.starts_at), to_seconds(rate.ends_at), rate.weight)
        for allocation in allocations
        for rate in allocation.rates.all()
        if rate.kind not in (Rate.Kind.SPENT, *without)
    )


def effective_weight(allocations: Iterable[Allocation]) -> Timeline:
    """What counts for the scheduler: from when it was granted, and not while it is spent."""
    return Timeline(
        Span(
            to_seconds(max(rate.starts_at, rate.made_at)),
            to_seconds(min(rate.ends_at, allocation.spent_at or rate.ends_at)),
            rate.weight,
        )
        for allocation in allocations
        for rate in allocation.rates.all()
    )
