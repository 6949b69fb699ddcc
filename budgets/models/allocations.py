"""Allocations and their ledger. Amounts are whole GPU-seconds."""

from datetime import datetime

from django.core.validators import URLValidator
from django.db import models
from django.db.models import F, Q
from django.urls import reverse

from budgets.accounting.periods import Period
from gpuportal.core import clock
from gpuportal.core.models import AppendOnly, User

from .accounts import Account, Pool
from .bookings import Booking


class AllocationQuerySet(models.QuerySet["Allocation"]):
    def active(self, at: datetime) -> "AllocationQuerySet":
        return self.filter(starts_at__lte=at, ends_at__gt=at)


class Allocation(models.Model):
    """GPU-hours granted to an account in a pool for a period."""

    account = models.ForeignKey(Account, models.PROTECT, related_name="allocations")
    pool = models.ForeignKey(Pool, models.PROTECT, related_name="allocations")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)
    # It pays for nothing before this, even if its first day began earlier.
    created_at = models.DateTimeField(default=clock.now)
    # Made by a rollover table, so that the next table for its period replaces it.
    is_planned = models.BooleanField(default=False)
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

    @property
    def has_lapsed(self) -> bool:
        """It ran to its last day, and was not ended early by a cut."""
        return self.state == "ended" and not self.rates.filter(ends_at__gt=self.ends_at).exists()


class Rate(AppendOnly):
    """Part of an allocation's weight. Its weight at a moment is the sum of the rates that cover it.

    A change adds rates, some of them negative, so the past is never rewritten.
    """

    class Kind(models.TextChoices):
        GRANT = "grant"
        CUT = "cut"
        HAND_BACK = "hand_back", "Hand-back"
        TRANSFER = "transfer"
        LOAN = "loan"
        # A pair that adds up to nothing: one leaves the old parent, and one joins the new.
        MOVE = "move"
        # Cancels its weight for the time that it was spent, once it has been given more hours.
        SPENT = "spent"

    allocation = models.ForeignKey(Allocation, models.PROTECT, related_name="rates")
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.GRANT)
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)
    weight = models.FloatField()
    # The hours that came or went with it, and the account that they came from.
    gpu_seconds = models.FloatField(default=0)
    parent = models.ForeignKey(Account, models.PROTECT, related_name="+")
    # The other side of a loan.
    counterpart = models.ForeignKey(Allocation, models.PROTECT, null=True, blank=True, related_name="+")
    # A grant made at noon covers the whole day's hours, but gives weight from noon.
    made_at = models.DateTimeField(default=clock.now)
    note = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"{self.weight:+g} GPUs"

    @property
    def period(self) -> Period:
        return Period.covering(self.starts_at, self.ends_at)


class FundedInterval(models.Model):
    """A stretch of a run or a booking that one allocation pays for. Charges and standings come from these.

    The ledger gets a run's charge when it ends. Until then its cost so far is worked out when asked for.
    A booking's intervals are closed and charged when it is approved, so they can lie in the future.
    """

    allocation = models.ForeignKey(
        Allocation, models.PROTECT, related_name="funded_intervals", db_index=False
    )
    # A plain number, because budgets know nothing of scheduling.
    run_id = models.BigIntegerField(null=True, blank=True, db_index=True)
    booking = models.ForeignKey(
        Booking, models.PROTECT, null=True, blank=True, related_name="funded_intervals"
    )
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    # Where the project stood in the tree, so that moving it later changes nobody's past use.
    lineage = models.CharField(max_length=400)
    gpus = models.PositiveIntegerField()
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(null=True, blank=True, db_index=True)
    # A refund moves `ends_at` back, and this keeps where it was: the time between was funded, and is free.
    refunded_until = models.DateTimeField(null=True, blank=True)
    # Until the slice ends the run stays funded, and the rest of slice and grace is set aside.
    slice_ends_at = models.DateTimeField()
    grace_s = models.PositiveIntegerField()

    class Meta:
        indexes = [models.Index(fields=["allocation", "ends_at"], name="intervals_by_payer")]
        constraints = [
            models.UniqueConstraint(fields=["run_id"], condition=Q(ends_at=None), name="one_payer_per_run"),
            models.CheckConstraint(
                condition=Q(run_id__isnull=False, booking=None)
                | Q(run_id=None, booking__isnull=False, ends_at__isnull=False),
                name="funds_a_run_or_a_booking",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.booking or f'Run {self.run_id}'} from {self.starts_at}"

    def cost_until(self, moment: datetime) -> int:
        return self.gpus * max(0, clock.seconds_between(self.starts_at, moment))

    @property
    def refunded(self) -> int:
        return (
            self.cost_until(self.refunded_until) - self.cost_until(self.ends_at)
            if self.ends_at and self.refunded_until
            else 0
        )


class LedgerEntry(AppendOnly):
    """One change to an allocation's balance. The entries add up to the balance."""

    class Kind(models.TextChoices):
        GRANT = "grant"
        CUT = "cut"
        HAND_BACK = "hand_back", "Hand-back"
        TRANSFER = "transfer"
        CHARGE = "charge"
        REFUND = "refund"

    allocation = models.ForeignKey(Allocation, models.PROTECT, related_name="entries")
    kind = models.CharField(max_length=20, choices=Kind)
    # Negative for what is taken away.
    gpu_seconds = models.BigIntegerField()
    at = models.DateTimeField()
    actor = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    run_id = models.BigIntegerField(null=True, blank=True, db_index=True)
    booking = models.ForeignKey(Booking, models.PROTECT, null=True, blank=True, related_name="entries")
    note = models.TextField(blank=True)

    class Meta:
        verbose_name_plural = "ledger entries"
        # Without it, the last entries of a quiet allocation are sought backwards through everyone's.
        indexes = [models.Index(fields=["allocation", "id"], name="entries_by_allocation")]

    def __str__(self) -> str:
        return f"{self.kind} of {self.gpu_seconds} GPU-seconds"


class Outcome(models.Model):
    """What came of an allocation, as its account reports it."""

    class Kind(models.TextChoices):
        PAPER = "paper"
        MODEL = "model"
        DATA_SET = "data_set", "Data set"
        OTHER = "other"

    allocation = models.ForeignKey(Allocation, models.PROTECT, related_name="outcomes")
    kind = models.CharField(max_length=10, choices=Kind)
    title = models.CharField(max_length=300)
    link = models.URLField(max_length=1000, blank=True, validators=[URLValidator(["http", "https"])])
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=clock.now)

    def __str__(self) -> str:
        return self.title
