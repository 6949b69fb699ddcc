"""What on-call has planned or set going, and what they are to look into."""

from datetime import datetime

from django.db import models
from django.urls import reverse

from budgets.models import Pool
from gpuportal.core import clock
from gpuportal.core.models import User

from .hardware import Node
from .jobs import Job


class MaintenanceQuerySet(models.QuerySet["Maintenance"]):
    def not_called_off(self) -> "MaintenanceQuerySet":
        return self.filter(called_off=False)

    def at(self, moment: datetime) -> "MaintenanceQuerySet":
        return self.not_called_off().filter(starts_at__lte=moment, ends_at__gt=moment)

    def not_over(self) -> "MaintenanceQuerySet":
        return self.not_called_off().filter(ends_at__gt=clock.now()).order_by("starts_at")


class Maintenance(models.Model):
    """A window in which some nodes are out of service."""

    pool = models.ForeignKey(Pool, models.PROTECT, related_name="maintenance")
    nodes = models.ManyToManyField(Node, related_name="maintenance")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)
    reason = models.TextField()
    planned_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    # It is then kept only for the history of its nodes.
    called_off = models.BooleanField(default=False)

    objects = MaintenanceQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "maintenance"

    def __str__(self) -> str:
        return f"Maintenance in {self.pool} from {self.span}"

    def get_absolute_url(self) -> str:
        return reverse("repairs", query={"pool": self.pool.name})

    @property
    def span(self) -> str:
        return f"{clock.format_in_full(self.starts_at)} to {clock.format_in_full(self.ends_at)}"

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


class Trouble(models.Model):
    """Something that keeps going wrong, for as long as it does. See scheduling/monitoring/troubles.py."""

    key = models.CharField(max_length=100, primary_key=True)
    since = models.DateTimeField(default=clock.now)
    last_at = models.DateTimeField(default=clock.now)
    times = models.PositiveIntegerField(default=0)
    # What on-call was told. Empty until they are.
    text = models.TextField(blank=True)
    link = models.CharField(max_length=200, blank=True)

    def __str__(self) -> str:
        return self.key
