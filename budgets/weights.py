"""Allocations as weights over time."""

from collections.abc import Iterable

from gpuportal.core.clock import to_seconds

from .models import Allocation
from .timeline import Span, Timeline


def granted_weight(allocations: Iterable[Allocation]) -> Timeline:
    """What was granted, over whole periods, spent or not. Prefetch `rates`."""
    return Timeline(
        Span(to_seconds(rate.starts_at), to_seconds(rate.ends_at), rate.weight)
        for allocation in allocations
        for rate in allocation.rates.all()
    )


def effective_weight(allocations: Iterable[Allocation]) -> Timeline:
    """What counts for the scheduler: from when it was granted until it is spent. Prefetch `rates`."""
    return Timeline(
        Span(
            to_seconds(max(rate.starts_at, allocation.created_at)),
            to_seconds(min(rate.ends_at, allocation.spent_at or rate.ends_at)),
            rate.weight,
        )
        for allocation in allocations
        for rate in allocation.rates.all()
    )
