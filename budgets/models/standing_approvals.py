"""What a group grants without waiting for a manager, and what it has granted that way."""

from datetime import date

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Exists, OuterRef, Q

from budgets.accounting.periods import Period
from gpuportal.core import clock
from gpuportal.core.lib.amounts import format_gpu_hours
from gpuportal.core.lib.plurals import counted
from gpuportal.core.models import AppendOnly, User

from .accounts import Account, Membership, Pool
from .allocations import Allocation
from .requests import Request


class StandingApprovalQuerySet(models.QuerySet["StandingApproval"]):
    def with_force(self) -> "StandingApprovalQuerySet":
        """Adds `is_in_force`. It follows from the roles, so no way of losing one can leave it behind."""
        manages = Membership.objects.filter(
            account=OuterRef("account"), user=OuterRef("set_by"), role=Membership.Role.MANAGER
        )
        could_set_it = Q(Exists(manages)) | Q(set_by__is_superuser=True)
        is_in_force = could_set_it & Q(set_by__is_active=True, account__archived_at=None)
        return self.annotate(is_in_force=is_in_force)  # type: ignore[no-redef]


class StandingApproval(models.Model):
    """A manager's decision, made in advance, for the accounts directly in a group."""

    class Every(models.TextChoices):
        MONTH = "month"
        QUARTER = "quarter"

    account = models.ForeignKey(Account, models.CASCADE, related_name="standing_approvals")
    pool = models.ForeignKey(Pool, models.CASCADE, related_name="+")
    # For each child, in each calendar month or quarter. 0 leaves every request to the managers.
    gpu_seconds = models.PositiveBigIntegerField(default=0)
    every = models.CharField(max_length=10, choices=Every, default=Every.MONTH)
    # What a new project gets, for how long, and how many projects get it in each month or quarter.
    starter_gpu_seconds = models.PositiveBigIntegerField(default=0)
    starter_days = models.PositiveSmallIntegerField(
        default=30, validators=[MinValueValidator(1), MaxValueValidator(366)]
    )
    most_starters = models.PositiveSmallIntegerField(
        default=3, validators=[MinValueValidator(1), MaxValueValidator(1000)]
    )
    set_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    set_at = models.DateTimeField(default=clock.now)

    objects = StandingApprovalQuerySet.as_manager()
    is_in_force: bool

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "pool"], name="one_standing_approval")]

    def __str__(self) -> str:
        return f"The standing approval of {self.account}"

    @property
    def summary(self) -> str:
        parts = []
        if self.gpu_seconds:
            hours = format_gpu_hours(self.gpu_seconds)
            parts.append(f"up to {hours} of {self.pool} a {self.every} for each account")
        if self.starter_gpu_seconds:
            hours = format_gpu_hours(self.starter_gpu_seconds)
            parts.append(
                f"{hours} of {self.pool} over {counted(self.starter_days, 'day')} "
                f"for up to {counted(self.most_starters, 'new project')} a {self.every}"
            )
        return ", and ".join(parts)

    @property
    def months(self) -> int:
        return 3 if self.every == self.Every.QUARTER else 1

    @property
    def longest_days(self) -> int:
        return 92 if self.every == self.Every.QUARTER else 31

    def period_around(self, day: date) -> Period:
        """The calendar month or quarter."""
        return Period.of_months(date(day.year, day.month - (day.month - 1) % self.months, 1), self.months)


class StandingGrant(AppendOnly):
    """Hours that nobody was asked about. They stay counted, whatever becomes of them or of the approval."""

    parent = models.ForeignKey(Account, models.PROTECT, related_name="+")
    allocation = models.ForeignKey(Allocation, models.PROTECT, related_name="+")
    # None for a starter allocation.
    request = models.OneToOneField(Request, models.PROTECT, null=True, blank=True, related_name="+")
    # It counts in the month or quarter of this day.
    day = models.DateField(db_index=True)
    # With the unspent hours that an extension carried over.
    gpu_seconds = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return f"Standing grant {self.pk}"
