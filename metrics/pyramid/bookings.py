"""What bookings paid for during a window, and how much of that their runs used."""

from collections.abc import Sequence

from budgets.models import Pool, ids_in
from budgets.selectors.usage import overlapping

from .holdings import Held
from .spans import Window, area
from .sums import Sums


def count_bookings(sums: Sums, pool: Pool, window: Window, holders: Sequence[Held]) -> None:
    """It goes by what was paid, so time that was released too late for a refund is booked and left idle."""
    paid = overlapping(window.period.starts_at, window.period.ends_at).filter(booking__pool=pool)
    for lineage, starts_at, ends_at, gpus in paid.values_list("lineage", "starts_at", "ends_at", "gpus"):
        _add(sums, lineage, "booked", area(window.cut(starts_at, ends_at, gpus)))
    for holder in holders:
        for lineage, gpu_seconds in holder.paid_by_booking.items():
            _add(sums, lineage, "booked_used", gpu_seconds)


def _add(sums: Sums, lineage: str, name: str, gpu_seconds: int) -> None:
    accounts = ids_in(lineage)[1:]
    for subject in (f"project:{accounts[-1]}", *(f"account:{pk}" for pk in accounts)):
        sums[subject][name] += gpu_seconds
