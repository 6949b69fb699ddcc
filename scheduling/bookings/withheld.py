"""Refunding a booking for the GPUs that its project could not have. Hold the pool's lock."""

from collections.abc import Mapping
from datetime import datetime

from budgets.services import booking_charges
from scheduling.models import BookedNodes


def follow_withheld(withheld: Mapping[int, int], now: datetime) -> None:
    """Given the planner's count by booking. Each change of it settles the time since the last."""
    for stored in BookedNodes.objects.filter(booking__in=withheld).select_related("booking"):
        if (gpus := withheld[stored.booking_id]) == stored.withheld:
            continue
        if stored.withheld_since:
            booking_charges.refund_withheld(stored.booking, stored.withheld, stored.withheld_since, now)
        stored.withheld, stored.withheld_since = gpus, now if gpus else None
        stored.save(update_fields=["withheld", "withheld_since"])
