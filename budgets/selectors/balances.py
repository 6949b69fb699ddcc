"""What each allocation has used and has left, at this moment."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from budgets.accounting.weights import effective_weight
from budgets.models import Allocation
from gpuportal.core import clock
from gpuportal.core.clock import to_seconds

from .usage import overlapping, use_between, use_by_projects
from .usage_below import booked_below_parents, use_below_parents


@dataclass(frozen=True)
class Balance:
    """An allocation with its figures at this moment."""

    allocation: Allocation
    weight: float
    # With all that it has paid for bookings, also for time that lies ahead.
    used: int
    # What an even pace would have used by now.
    paced: int

    @property
    def left(self) -> int:
        return self.allocation.granted - self.used


def balances(allocations: QuerySet[Allocation], *, newest: int | None = None) -> list[Balance]:
    """A few queries, however many allocations there are."""
    now = clock.now()
    allocations = allocations.select_related("account", "pool").prefetch_related("rates")
    rows = list(allocations.order_by("-ends_at", "-id")[:newest] if newest else allocations)
    used = use_by_projects({row.pk: row.charged for row in rows if row.account.is_project}, now)
    parents = [row for row in rows if not row.account.is_project]
    used.update(use_below_parents(parents, min((row.starts_at for row in parents), default=now), now))
    used.update(booked_below_parents(parents))
    return [Balance(row, _weight_to_show(row, now), used[row.pk], _paced(row, now)) for row in rows]


def balance_of(allocation: Allocation) -> Balance:
    return balances(Allocation.objects.filter(pk=allocation.pk))[0]


def use_against(allocations: Sequence[Allocation], start: datetime, end: datetime) -> Counter[int]:
    """GPU-seconds by allocation, from `start` to `end`, which is the present. Bookings are left out."""
    used = _paid_by_projects(allocations, start, end, for_bookings=False)
    used.update(use_below_parents([row for row in allocations if not row.account.is_project], start, end))
    return used


def booked_against(allocations: Sequence[Allocation], start: datetime, end: datetime) -> Counter[int]:
    """Bookings' GPU-seconds by allocation, from `start` to `end`, which may lie ahead."""
    parents = [row for row in allocations if not row.account.is_project]
    booked = _paid_by_projects(allocations, start, end, for_bookings=True)
    booked.update(booked_below_parents(parents, (start, end)))
    return booked


def _paid_by_projects(
    allocations: Sequence[Allocation], start: datetime, end: datetime, *, for_bookings: bool
) -> Counter[int]:
    paid = overlapping(start, end).filter(
        allocation__in=[row for row in allocations if row.account.is_project],
        booking__isnull=not for_bookings,
    )
    by_allocation = paid.values_list("allocation").annotate(use=use_between(start, end))
    return Counter({allocation_id: int(use) for allocation_id, use in by_allocation})


def _weight_to_show(allocation: Allocation, now: datetime) -> float:
    """Its weight now or, if it has yet to begin, the weight that it will begin with."""
    return effective_weight([allocation]).at(to_seconds(max(now, allocation.starts_at)))


def _paced(allocation: Allocation, now: datetime) -> int:
    length = clock.seconds_between(allocation.starts_at, allocation.ends_at)
    gone = min(max(0, clock.seconds_between(allocation.starts_at, now)), length)
    return allocation.granted * gone // length if length else allocation.granted
