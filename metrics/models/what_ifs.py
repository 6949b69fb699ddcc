"""What was simulated about use."""

from datetime import timedelta

from django.db import models

from budgets.models import Allocation, Pool, Request
from gpuportal.core import clock
from gpuportal.core.models import User


class WhatIf(models.Model):
    """A replay of a pool's recent jobs, with and without a grant, a transfer or a booking."""

    SILENCE = timedelta(minutes=2)

    request = models.ForeignKey(Request, models.CASCADE, null=True, blank=True, related_name="what_ifs")
    # In place of a request: the allocation that hours would be transferred from.
    allocation = models.ForeignKey(Allocation, models.CASCADE, null=True, blank=True, related_name="+")
    asked_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    # What is tried, in words, and as the weights of both replays, by lineage.
    description = models.TextField()
    weights_before = models.JSONField()
    weights_after = models.JSONField()
    # For a booking's request: those of the replays, as the simulator takes them. The last is the one tried.
    bookings = models.JSONField(default=list, blank=True)
    created_at = models.DateTimeField(default=clock.now)
    progress = models.PositiveSmallIntegerField(default=0)
    heard_at = models.DateTimeField(default=clock.now)
    # One entry for each account that had jobs: see what_if.py.
    result = models.JSONField(null=True, blank=True)

    def __str__(self) -> str:
        return f"What if {self.pk}"

    @property
    def pool(self) -> Pool:
        subject = self.request or self.allocation
        assert subject is not None
        return subject.pool

    @property
    def state(self) -> str:
        if self.result is not None:
            return "done"
        # Its worker died, or the broker lost its task.
        return "lost" if self.heard_at < clock.now() - self.SILENCE else "running"
