"""What nodes and jobs were like in the past, which their own rows forget. The dispatcher records both."""

from datetime import datetime
from typing import Any, Self

from django.db import models
from django.db.models import Q

from budgets.models import Pool

from .hardware import Node
from .jobs import Job


class StretchQuerySet(models.QuerySet[Any]):
    def open(self) -> Self:
        return self.filter(ends_at=None)

    def at(self, moment: datetime) -> Self:
        return self.filter(Q(ends_at=None) | Q(ends_at__gt=moment), starts_at__lte=moment)

    def during(self, start: datetime, end: datetime) -> Self:
        return self.filter(Q(ends_at=None) | Q(ends_at__gt=start), starts_at__lt=end)


class NodeState(models.Model):
    """A stretch of time over which a node's GPUs and their health stayed the same."""

    class Cause(models.TextChoices):
        UNREACHABLE = "unreachable"
        MAINTENANCE = "maintenance"
        DRAINED = "drained"
        FAULTY = "faulty", "Faulty GPUs"

    node = models.ForeignKey(Node, models.PROTECT, related_name="states")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(null=True, blank=True, db_index=True)
    # 0 while its cluster does not list it.
    installed_gpus = models.PositiveIntegerField()
    # These take no new work, though a run may still hold them.
    out_of_service_gpus = models.PositiveIntegerField(default=0)
    cause = models.CharField(max_length=20, choices=Cause, blank=True)
    reason = models.TextField(blank=True)

    objects = StretchQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["node"], condition=Q(ends_at=None), name="one_state_per_node")
        ]

    def __str__(self) -> str:
        return f"{self.node} from {self.starts_at}"


class Demand(models.Model):
    """A stretch of time over which a job asked for funded GPUs: it ran, or was ready to."""

    job = models.ForeignKey(Job, models.PROTECT, related_name="demands")
    # A job with several pools asks in one at a time.
    pool = models.ForeignKey(Pool, models.PROTECT, related_name="+")
    # Where its project stood in the tree, as for a funded interval.
    lineage = models.CharField(max_length=400)
    gpus = models.PositiveIntegerField()
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(null=True, blank=True, db_index=True)

    objects = StretchQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["job"], condition=Q(ends_at=None), name="one_demand_per_job")
        ]

    def __str__(self) -> str:
        return f"Job #{self.job_id} from {self.starts_at}"
