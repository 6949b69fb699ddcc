"""GPUs that are going to waste, and leave for a job to hold them idle."""

from django.db import models
from django.db.models import Q

from budgets.money.amounts import Money
from budgets.money.price_book import PriceBook
from gpuportal.core import clock
from gpuportal.core.models import User
from scheduling.models import Cluster, Gpu, Job, OutsideRun, Run


class FlagQuerySet(models.QuerySet["Flag"]):
    def raised(self) -> "FlagQuerySet":
        return self.filter(cleared_at=None)


class Flag(models.Model):
    class Kind(models.TextChoices):
        PARKED = "parked"
        UNDERUSED = "underused"
        STRAY = "stray", "Stray process"

    kind = models.CharField(max_length=20, choices=Kind)
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    # It is about one of these three.
    run = models.ForeignKey(Run, models.CASCADE, null=True, blank=True, related_name="flags")
    outside_run = models.ForeignKey(OutsideRun, models.CASCADE, null=True, blank=True, related_name="+")
    gpu = models.ForeignKey(Gpu, models.CASCADE, null=True, blank=True, related_name="+")
    # Of a stray process.
    pid = models.PositiveIntegerField(null=True, blank=True)
    unix_account = models.CharField(max_length=320, blank=True)
    program = models.CharField(max_length=320, blank=True)

    idle_gpus = models.PositiveIntegerField(default=0)
    since = models.DateTimeField()
    raised_at = models.DateTimeField(default=clock.now)
    # Set by the second warning.
    stop_at = models.DateTimeField(null=True, blank=True)
    cleared_at = models.DateTimeField(null=True, blank=True, db_index=True)

    objects = FlagQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.get_kind_display()}: {self.run or self.outside_run or self.gpu}"

    @property
    def key(self) -> tuple[object, ...]:
        """The same for as long as the same thing is wrong."""
        return self.kind, self.run_id, self.outside_run_id, self.gpu_id, self.pid

    @property
    def length_s(self) -> int:
        return clock.seconds_between(self.since, self.cleared_at or clock.now())

    @property
    def idle_gpu_seconds(self) -> int:
        return self.idle_gpus * self.length_s

    def cost_at(self, prices: PriceBook) -> Money | None:
        """What the idle GPU-hours are worth, whether or not a budget paid for them."""
        held = (self.cluster.pool_id, self.since, self.cleared_at or clock.now(), self.idle_gpus)
        return prices.cost_of([held]) if self.idle_gpus else None


class ExemptionQuerySet(models.QuerySet["Exemption"]):
    def waiting(self) -> "ExemptionQuerySet":
        return self.filter(decided_at=None, job__state__in=Job.OPEN)

    def in_force(self) -> "ExemptionQuerySet":
        return self.filter(expires_at__gt=clock.now())


class Exemption(models.Model):
    """While it is in force, no run of its job is flagged."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="exemptions")
    asked_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    asked_at = models.DateTimeField(default=clock.now)
    reason = models.CharField(max_length=500)
    # Counted from when it is granted.
    length_s = models.PositiveIntegerField()
    decided_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    decided_at = models.DateTimeField(null=True, blank=True)
    # Null unless it was granted.
    expires_at = models.DateTimeField(null=True, blank=True)

    objects = ExemptionQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["job"], condition=Q(decided_at=None), name="one_ask_per_job")
        ]

    def __str__(self) -> str:
        return f"Exemption of {self.job}"

    @property
    def state(self) -> str:
        if self.decided_at is None:
            return "pending"
        if self.expires_at is None:
            return "refused"
        return "active" if clock.now() < self.expires_at else "expired"
