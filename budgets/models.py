"""Accounts, pools, requests, allocations and the ledger. Amounts are whole GPU-seconds."""

from datetime import datetime

from django.core.validators import MaxValueValidator, RegexValidator
from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Lower
from django.urls import reverse

from gpuportal.core import clock
from gpuportal.core.models import AppendOnly, User

from .periods import Period

LONGEST_TEXT = 5000
COLOURS = 8


class Pool(models.Model):
    """GPUs of one type that are budgeted and planned together."""

    name = models.SlugField(max_length=40, unique=True, help_text="Short, such as h100.")
    gpus = models.PositiveIntegerField(
        "GPUs offered",
        validators=[MaxValueValidator(1_000_000)],
        help_text="The weights granted at the top of the tree add up to this at most.",
    )
    # Every run has been assigned its payer up to this moment.
    settled_at = models.DateTimeField(default=clock.now, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("rules", query={"pool": self.name})


class Account(models.Model):
    """A place in the organisation's tree. The one root is the lab; jobs belong to projects, the leaves."""

    name = models.CharField(
        max_length=100, validators=[RegexValidator("/", "A name cannot hold a slash.", inverse_match=True)]
    )
    parent = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="children")
    is_project = models.BooleanField(default=False)
    archived_at = models.DateTimeField(null=True, blank=True)
    # Both follow from `parent`, and services/accounts.py keeps them so. Names below the root: "vision/depth".
    path = models.TextField(blank=True, editable=False)
    # Ids from the root down to this account: "/1/4/9/".
    lineage = models.CharField(max_length=400, blank=True, editable=False, db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(Lower("name"), "parent", name="one_name_among_siblings"),
            models.UniqueConstraint(fields=["is_project"], condition=Q(parent=None), name="one_root"),
            models.CheckConstraint(condition=~Q(parent=None, is_project=True), name="root_is_no_project"),
        ]

    def __str__(self) -> str:
        return self.path or self.name

    def get_absolute_url(self) -> str:
        return reverse("account", args=[self.pk])

    @property
    def is_root(self) -> bool:
        return self.parent_id is None

    @property
    def lineage_ids(self) -> list[int]:
        return ids_in(self.lineage)

    @property
    def depth(self) -> int:
        return len(self.lineage_ids) - 1

    @property
    def colour(self) -> int:
        """Which of the stylesheet's series it is drawn in: that of its ancestor at the top of the tree."""
        return self.lineage_ids[:2][-1] % COLOURS


def ids_in(lineage: str) -> list[int]:
    return [int(part) for part in lineage.strip("/").split("/")]


class Membership(models.Model):
    class Role(models.TextChoices):
        MEMBER = "member"
        MANAGER = "manager"

    account = models.ForeignKey(Account, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=10, choices=Role, default=Role.MEMBER)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "user"], name="one_role_per_account")]

    def __str__(self) -> str:
        return f"{self.user}, {self.role} of {self.account}"


class Request(models.Model):
    """An ask for GPU-hours. It keeps what was asked; its allocation has what was granted."""

    class State(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        REFUSED = "refused"
        WITHDRAWN = "withdrawn"

    account = models.ForeignKey(Account, models.PROTECT, related_name="requests")
    pool = models.ForeignKey(Pool, models.PROTECT, related_name="requests")
    requester = models.ForeignKey(User, models.PROTECT, related_name="requests")
    first_day = models.DateField()
    last_day = models.DateField()
    gpu_seconds = models.PositiveBigIntegerField()
    purpose = models.TextField()
    state = models.CharField(max_length=20, choices=State, default=State.PENDING, db_index=True)
    # Goes up with every change, so that a decision made on an outdated page can be refused.
    version = models.PositiveIntegerField(default=1)
    submission_key = models.CharField(max_length=100, blank=True)
    created_at = models.DateTimeField(default=clock.now)
    decided_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    decided_at = models.DateTimeField(null=True, blank=True)
    decision_reason = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.CheckConstraint(condition=Q(first_day__lte=F("last_day")), name="request_has_days"),
            models.UniqueConstraint(
                fields=["requester", "submission_key"],
                condition=~Q(submission_key=""),
                name="one_request_per_submission",
            ),
        ]

    def __str__(self) -> str:
        return f"Request {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("request", args=[self.pk])

    @property
    def period(self) -> Period:
        return Period(self.first_day, self.last_day)

    @property
    def weight(self) -> float:
        return self.period.weight_of(self.gpu_seconds)


class AllocationQuerySet(models.QuerySet["Allocation"]):
    def active(self, at: datetime) -> "AllocationQuerySet":
        return self.filter(starts_at__lte=at, ends_at__gt=at)


class Allocation(models.Model):
    """GPU-hours granted to an account in a pool for a period."""

    account = models.ForeignKey(Account, models.PROTECT, related_name="allocations")
    pool = models.ForeignKey(Pool, models.PROTECT, related_name="allocations")
    request = models.OneToOneField(Request, models.PROTECT, null=True, blank=True, related_name="allocation")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)
    # It pays for nothing and gives no weight before this, even if its first day began earlier.
    created_at = models.DateTimeField(default=clock.now)
    # From this moment it gives no weight.
    spent_at = models.DateTimeField(null=True, blank=True)
    # Running sums of its ledger entries, which only ledger.py writes.
    granted = models.BigIntegerField(default=0)
    charged = models.BigIntegerField(default=0)

    objects = AllocationQuerySet.as_manager()

    class Meta:
        constraints = [
            models.CheckConstraint(condition=Q(starts_at__lte=F("ends_at")), name="allocation_ends_last")
        ]

    def __str__(self) -> str:
        return f"Allocation {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("allocation", args=[self.pk])

    @property
    def period(self) -> Period:
        return Period.covering(self.starts_at, self.ends_at)

    @property
    def state(self) -> str:
        """Read from the clock, so that it is right whether or not any background task has run."""
        now = clock.now()
        if now >= self.ends_at:
            return "ended"
        if now < self.starts_at:
            return "upcoming"
        return "spent" if self.spent_at else "active"


class Rate(AppendOnly):
    """Part of an allocation's weight. Its weight at a moment is the sum of the rates that cover it.

    A cut adds a negative rate from now on, so the past is never rewritten.
    """

    allocation = models.ForeignKey(Allocation, models.PROTECT, related_name="rates")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)
    weight = models.FloatField()

    def __str__(self) -> str:
        return f"{self.weight:+g} GPUs"


class FundedInterval(models.Model):
    """A stretch of a run that one allocation pays for. All charges and standings come from these.

    The ledger gets its charge when it ends. Until then its cost so far is worked out when asked for.
    """

    allocation = models.ForeignKey(Allocation, models.PROTECT, related_name="funded_intervals")
    # A plain number, because budgets know nothing of scheduling.
    run_id = models.BigIntegerField(db_index=True)
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    # Where the project stood in the tree, so that moving it later changes nobody's past use.
    lineage = models.CharField(max_length=400)
    gpus = models.PositiveIntegerField()
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(null=True, blank=True, db_index=True)
    # Until the slice ends the run stays funded, and the rest of slice and grace is set aside.
    slice_ends_at = models.DateTimeField()
    grace_s = models.PositiveIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run_id"], condition=Q(ends_at=None), name="one_payer_per_run")
        ]

    def __str__(self) -> str:
        return f"Run {self.run_id} from {self.starts_at}"

    def cost_until(self, moment: datetime) -> int:
        return self.gpus * max(0, clock.seconds_between(self.starts_at, moment))


class LedgerEntry(AppendOnly):
    """One change to an allocation's balance. The entries add up to the balance."""

    class Kind(models.TextChoices):
        GRANT = "grant"
        CUT = "cut"
        CHARGE = "charge"
        REFUND = "refund"

    allocation = models.ForeignKey(Allocation, models.PROTECT, related_name="entries")
    kind = models.CharField(max_length=20, choices=Kind)
    # Negative for what is taken away.
    gpu_seconds = models.BigIntegerField()
    at = models.DateTimeField()
    actor = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    run_id = models.BigIntegerField(null=True, blank=True, db_index=True)
    note = models.TextField(blank=True)

    class Meta:
        verbose_name_plural = "ledger entries"

    def __str__(self) -> str:
        return f"{self.kind} of {self.gpu_seconds} GPU-seconds"
