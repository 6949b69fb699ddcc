"""The only way that an allocation's balance changes."""

from collections import Counter
from collections.abc import Sequence

from django.db.models import F

from budgets.models import Allocation, FundedInterval, LedgerEntry

USE = (LedgerEntry.Kind.CHARGE, LedgerEntry.Kind.REFUND)


def charge_for(interval: FundedInterval) -> LedgerEntry:
    """The entry, not yet posted, for an interval that has ended."""
    assert interval.ends_at is not None
    return LedgerEntry(
        allocation_id=interval.allocation_id,
        kind=LedgerEntry.Kind.CHARGE,
        gpu_seconds=-interval.cost_until(interval.ends_at),
        at=interval.ends_at,
        run_id=interval.run_id,
    )


def post(entries: Sequence[LedgerEntry]) -> None:
    """Append entries and bring their allocations' running sums up to date. Needs the pool's lock."""
    entries = [entry for entry in entries if entry.gpu_seconds]
    LedgerEntry.objects.bulk_create(entries)

    granted: Counter[int] = Counter()
    charged: Counter[int] = Counter()
    for entry in entries:
        if entry.kind in USE:
            charged[entry.allocation_id] -= entry.gpu_seconds
        else:
            granted[entry.allocation_id] += entry.gpu_seconds
    for allocation_id in granted.keys() | charged.keys():
        Allocation.objects.filter(pk=allocation_id).update(
            granted=F("granted") + granted[allocation_id], charged=F("charged") + charged[allocation_id]
        )
