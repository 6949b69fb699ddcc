"""What the dispatcher keeps between cycles. Nothing of it lives in a worker's memory."""

from django.db import models

from budgets.models import Booking, Pool
from gpuportal.core import clock

from .jobs import Job


class Heartbeat(models.Model):
    """One row: when beat, broker and worker last got a task all the way through."""

    at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Heartbeat at {self.at}"


class Dispatcher(models.Model):
    """The lease that lets one worker at a time dispatch a pool, and what its last holder found."""

    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True, related_name="dispatcher")
    holder = models.CharField(max_length=32, blank=True)
    taken_at = models.DateTimeField(null=True, blank=True)
    # Something happened while the lease was held, so its holder should go round again.
    woken = models.BooleanField(default=False)
    # The machine of the last cycle, and when its clock said that it booted: see dispatcher/clock_steps.py.
    boot_id = models.CharField(max_length=36, blank=True)
    booted_at = models.FloatField(default=0)
    # Cycles that find the same digest are skipped until then: see dispatcher/resting.py.
    rests_on = models.CharField(max_length=64, blank=True)
    rests_until = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return f"Dispatcher of {self.pool}"


class Plan(models.Model):
    """The planner's last word on a pool. It is one row, so that a long queue costs a cycle one write."""

    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True, related_name="plan")
    # When a cycle last made it, or found no reason to.
    made_at = models.DateTimeField(default=clock.now)
    # [[job id, index into `reasons`], ...], first in line first.
    queue = models.JSONField(default=list, blank=True)
    reasons = models.JSONField(default=list, blank=True)
    figures = models.JSONField(default=list, blank=True)
    # The ids of the waiting CPU jobs, by the name of their `WhyWait`.
    cpu_waits = models.JSONField(default=dict, blank=True)
    # Stands for who waits, in what order and why. Live pages are drawn again when it changes.
    digest = models.CharField(max_length=64, blank=True)
    # [[wait kind, subject, [job id, ...]], ...]: jobs with several pools that an engine's limit keeps out.
    kept_back = models.JSONField(default=list, blank=True)

    def __str__(self) -> str:
        return f"Plan for {self.pool}"


class Reservation(models.Model):
    """GPUs kept for a waiting job. See the planner's `Reservation`."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="reservation")
    placement = models.JSONField()
    promised_at = models.DateTimeField()
    earmarked = models.BooleanField(default=False)
    displaced = models.JSONField(default=list, blank=True)
    booking = models.ForeignKey(Booking, models.CASCADE, null=True, blank=True, related_name="+")
    # The planner honours reservations in the order in which it returned them.
    position = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return f"Reservation for job #{self.job_id}"


class Forecast(models.Model):
    """When each waiting job of a pool should start, from running the planner forward."""

    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True, related_name="forecast")
    made_at = models.DateTimeField()
    # The pool's version that it was made from.
    version = models.PositiveBigIntegerField(default=0)
    # Unix seconds by job id. Null for a job that did not start before `looked_until`.
    starts = models.JSONField(default=dict, blank=True)
    # The latest starts, likewise. A job is left out if nothing bounds its wait.
    latest = models.JSONField(default=dict, blank=True)
    looked_until = models.DateTimeField()

    def __str__(self) -> str:
        return f"Forecast for {self.pool}"


class Estimate(models.Model):
    """When a job would start that is not in the queue as such: a draft, or a waiting job if changed."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="+")
    # The planner's `Job`, as JSON. Its id is that of the waiting job that it replaces, or 0.
    question = models.JSONField()
    digest = models.CharField(max_length=64, db_index=True)
    asked_at = models.DateTimeField(default=clock.now, db_index=True)
    answered_at = models.DateTimeField(null=True, blank=True)
    starts_at = models.DateTimeField(null=True, blank=True)
    latest_at = models.DateTimeField(null=True, blank=True)
    looked_until = models.DateTimeField(null=True, blank=True)
    # The planner's `Why`, if the job waits for something that has no date.
    obstacle = models.CharField(max_length=30, blank=True)

    def __str__(self) -> str:
        return f"Estimate {self.pk}"
