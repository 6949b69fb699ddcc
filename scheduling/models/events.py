"""What happened to a job, in order. scheduling/jobs/lifecycle.py writes these, and nothing changes them."""

from django.db import models

from gpuportal.core.models import User

from .jobs import Job
from .runs import Run


class JobEvent(models.Model):
    class Kind(models.TextChoices):
        # A change of state.
        STARTED = "started"
        REQUEUED = "requeued", "Back in line"
        HELD = "held", "Put on hold"
        RELEASED = "released"
        FINISHED = "finished"
        FAILED = "failed"
        CANCELLED = "cancelled"
        PREEMPTED = "preempted", "Preempted for good"
        # The state stays as it is.
        NOTICE = "notice", "Given notice"
        CHANGED = "changed"
        PROTECTION = "protection", "Protection changed"
        FUNDING = "funding", "Funding changed"
        WARNING = "warning", "Warned"

    job = models.ForeignKey(Job, models.PROTECT, related_name="events")
    at = models.DateTimeField()
    kind = models.CharField(max_length=20, choices=Kind)
    old_state = models.CharField(max_length=20, choices=Job.State)
    new_state = models.CharField(max_length=20, choices=Job.State)
    run = models.ForeignKey(Run, models.PROTECT, null=True, blank=True, related_name="events")
    # For a notice: why the run is stopped.
    stop = models.CharField(max_length=20, choices=Run.Stop, blank=True)
    # None for the portal itself.
    actor = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    note = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"Job #{self.job_id}: {self.get_kind_display()}"
