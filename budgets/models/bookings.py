"""Bookings: GPUs that a project has for certain between two times."""

from datetime import datetime
from functools import cached_property

from django.db import models
from django.db.models import F, Q
from django.urls import reverse

from budgets.accounting.booking_terms import BookingTerms
from gpuportal.core import clock

from .accounts import Account, Pool


class BookingQuerySet(models.QuerySet["Booking"]):
    def not_over(self, now: datetime) -> "BookingQuerySet":
        return self.filter(ends_at__gt=now, starts_at__lt=F("ends_at"))


class Booking(models.Model):
    """An approved request for GPUs between two times. What was asked for stays on the request."""

    request = models.OneToOneField("budgets.Request", models.PROTECT, related_name="booking")
    project = models.ForeignKey(Account, models.PROTECT, related_name="bookings")
    pool = models.ForeignKey(Pool, models.PROTECT, related_name="bookings")
    gpus = models.PositiveIntegerField()
    # Shortening moves these, never into the past. Giving it back before its start makes them equal.
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)
    whole_nodes = models.BooleanField(default=False)
    # Both follow each change, so that calendars update their copies.
    version = models.PositiveIntegerField(default=1)
    changed_at = models.DateTimeField(default=clock.now)

    objects = BookingQuerySet.as_manager()

    class Meta:
        constraints = [
            models.CheckConstraint(condition=Q(starts_at__lte=F("ends_at")), name="booking_ends_last"),
            models.CheckConstraint(condition=Q(gpus__gt=0), name="booking_has_gpus"),
        ]

    def __str__(self) -> str:
        return f"Booking {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("booking", args=[self.pk])

    @property
    def terms(self) -> BookingTerms:
        return BookingTerms(self.gpus, self.starts_at, self.ends_at, self.whole_nodes)

    @property
    def gpu_seconds(self) -> int:
        return self.terms.gpu_seconds

    @property
    def state(self) -> str:
        """Read from the clock, so that it is right whether or not any background task has run."""
        now = clock.now()
        if self.starts_at == self.ends_at:
            return "cancelled"
        if now >= self.ends_at:
            return "ended"
        return "upcoming" if now < self.starts_at else "active"

    @property
    def is_over(self) -> bool:
        return self.state in ("ended", "cancelled")

    @cached_property
    def last_in_a_row(self) -> "Booking":
        """One that starts as another ends, with at least as many GPUs, takes over all of its runs."""
        last = self
        later = Booking.objects.not_over(self.ends_at).filter(project=self.project_id, pool=self.pool_id)
        for other in later.order_by("starts_at", "-gpus"):
            if other.starts_at == last.ends_at and other.gpus >= last.gpus:
                last = other
        return last
