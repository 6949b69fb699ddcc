"""What a booking has been paid with, and what has run in it."""

from django.db.models import BigIntegerField, F, QuerySet, Sum, Value
from django.db.models.functions import Coalesce

from budgets.models import Allocation, Booking
from budgets.money.amounts import Money
from budgets.money.charges import charge_of
from gpuportal.core import clock
from gpuportal.core.database import Seconds
from scheduling.models import BookedRun


def payers_of(booking: Booking) -> list[tuple[Allocation, int]]:
    """With the GPU-seconds that each has paid, less refunds."""
    paid = dict(booking.entries.values_list("allocation").annotate(total=-Sum("gpu_seconds")))
    return [
        (each, paid[each.pk])
        for each in Allocation.objects.filter(pk__in=paid).order_by("id")
        if paid[each.pk]
    ]


def refunded_for_lack(booking: Booking) -> int:
    """GPU-seconds that its project could not have. A lack counts once it has ended or changed."""
    lesser = booking.funded_intervals.filter(gpus__lt=booking.gpus).values_list(
        "gpus", "starts_at", "ends_at"
    )
    return sum(
        (booking.gpus - gpus) * clock.seconds_between(start, end or start) for gpus, start, end in lesser
    )


def cost_of(booking: Booking) -> Money | None:
    """Of the time that is paid, also that which was released too late."""
    return charge_of(booking.funded_intervals.all()).cost


def stretches_in(booking: Booking) -> QuerySet[BookedRun]:
    """Newest first, each with its `gpu_seconds`."""
    until = Value(clock.to_seconds(min(clock.now(), booking.ends_at)))
    length = Coalesce(Seconds("ends_at"), until, output_field=BigIntegerField()) - Seconds("starts_at")
    stretches = BookedRun.objects.filter(booking=booking).order_by("-id")
    return stretches.annotate(gpu_seconds=length * F("run__job__gpus"))


def used_by_jobs(booking: Booking) -> int:
    total = Sum("gpu_seconds", default=0, output_field=Seconds.output_field)
    return int(stretches_in(booking).aggregate(total=total)["total"])
