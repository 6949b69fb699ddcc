"""Refunding a booking for the GPUs that its project could not have. Hold the pool's lock."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from django.db.models import Q, Sum

from budgets.models import Booking, Pool, Remark
from budgets.services import booking_charges
from gpuportal.core.lib.amounts import format_gpu_hours, format_gpus
from gpuportal.core.moments import format_span
from scheduling.models import BookedNodes, BookedRun

# A dispatcher that takes longer than this to act has kept jobs from GPUs.
LATE = timedelta(minutes=2)


def follow_withheld(withheld: Mapping[int, int], now: datetime) -> None:
    """Given the planner's count by booking. Each change of it settles the time since the last."""
    for stored in BookedNodes.objects.filter(booking__in=withheld).select_related("booking"):
        if withheld[stored.booking_id] != stored.withheld:
            _count_from(stored, withheld[stored.booking_id], now, now)


def refund_outage(pool: Pool, last_cycle_at: datetime, now: datetime) -> None:
    """While the dispatcher was down, a booking had only the GPUs of the runs that were in it already."""
    if now - last_cycle_at <= LATE:
        return
    missed = Q(booking__pool=pool, booking__starts_at__lt=now, booking__ends_at__gt=last_cycle_at)
    for stored in BookedNodes.objects.filter(missed).select_related("booking"):
        booking = stored.booking
        _count_from(stored, 0, last_cycle_at, now)
        inside = booking.runs.filter(starts_at__lte=last_cycle_at).exclude(ends_at__lt=last_cycle_at)
        used = inside.aggregate(gpus=Sum("run__job__gpus", default=0))["gpus"]
        _refund(booking, booking.gpus - used, last_cycle_at, now, now)


def refund_unnoticed_end(stretch: BookedRun, now: datetime) -> None:
    """Its GPUs passed for being in use until now, as when its node had gone silent."""
    if (ended_at := stretch.run.ended_at) and now - ended_at > LATE:
        _refund(stretch.booking, stretch.run.job.gpus, ended_at, now, now)


def _count_from(stored: BookedNodes, gpus: int, since: datetime, now: datetime) -> None:
    if stored.withheld_since:
        _refund(stored.booking, stored.withheld, stored.withheld_since, since, now)
    stored.withheld, stored.withheld_since = gpus, since if gpus else None
    stored.save(update_fields=["withheld", "withheld_since"])


def _refund(booking: Booking, gpus: int, start: datetime, end: datetime, now: datetime) -> None:
    start, end = max(start, booking.starts_at), min(end, booking.ends_at)
    if refunded := booking_charges.refund_gpus(booking, gpus, start, end, now):
        lack = f"it lacked {format_gpus(gpus)}, {format_span(start, end)}"
        Remark.objects.create(request=booking.request, step=f"refunded {format_gpu_hours(refunded)}: {lack}")
