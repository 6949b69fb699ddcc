"""What on-call has planned or set going."""

from datetime import datetime

from django.db import models
from django.urls import reverse

from budgets.models import Pool
from gpuportal.core import clock
from gpuportal.core.models import User

from .hardware import Node
from .jobs import Job


class MaintenanceQuerySet(models.QuerySet["Maintenance"]):
    def at(self, moment: datetime) -> "MaintenanceQuerySet":
        return self.filter(starts_at__lte=moment, ends_at__gt=moment)

    def not_over(self) -> "MaintenanceQuerySet":
        return self.filter(ends_at__gt=clock.now()).order_by("starts_at")


class Maintenance(models.Model):
    """A window in which some nodes are out of service. One that is called off before it starts is deleted."""

    pool = models.ForeignKey(Pool, models.PROTECT, related_name="maintenance")
    nodes = models.ManyToManyField(Node, related_name="maintenance")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)
    reason = models.TextField()
    planned_by = models.ForeignKey(User, models.PROTECT, related_name="+")

    objects = MaintenanceQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "maintenance"

    def __str__(self) -> str:
        return f"Maintenance in {self.pool} from {clock.format_moment(self.starts_at)}"

    def get_absolute_url(self) -> str:
        return reverse("repairs", query={"pool": self.pool.name})

    @property
    def has_begun(self) -> bool:
        return self.starts_at <= clock.now()


class Pause(models.Model):
    """While a pool has one, nothing starts there and the planner preempts nobody."""

    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True, related_name="pause")
    since = models.DateTimeField(default=clock.now)
    paused_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    reason = models.TextField()

    def __str__(self) -> str:
        return f"Pause of {self.pool}"


class Replacement(models.Model):
    """A gang that has lost a node, until it runs again. See the planner's `Replacement`."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="+")
    # Their ids.
    healthy_nodes = models.JSONField()
    until = models.DateTimeField()

    def __str__(self) -> str:
        return f"Replacement for job #{self.job_id}"
