"""The scheduler's side of a booking: its nodes, and the runs that it has paid for."""

from django.db import models
from django.db.models import Q

from budgets.models import Booking

from .runs import Run


class BookedNodes(models.Model):
    """The GPUs that are kept for a booking. See the planner's `Booked`."""

    booking = models.OneToOneField(Booking, models.CASCADE, primary_key=True, related_name="nodes")
    # [[node id, GPUs], ...]
    placement = models.JSONField()
    missing = models.PositiveIntegerField(default=0)
    # How many of its GPUs the project cannot have at present, and since when. That is yet to be refunded.
    withheld = models.PositiveIntegerField(default=0)
    withheld_since = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name_plural = "booked nodes"

    def __str__(self) -> str:
        return f"Nodes of booking {self.booking_id}"


class BookedRun(models.Model):
    """A stretch of a run inside a booking. It is funded, and has no funded interval of its own."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="booked")
    booking = models.ForeignKey(Booking, models.PROTECT, related_name="runs")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(null=True, blank=True, db_index=True)
    # What is left of its protection if the booking is shortened. Null if that does not rest on the booking.
    own_protection_ends_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run"], condition=Q(ends_at=None), name="one_booking_per_run")
        ]

    def __str__(self) -> str:
        return f"{self.run} in booking {self.booking_id}"
