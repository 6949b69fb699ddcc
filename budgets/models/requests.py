"""Requests for GPU-hours, and the talk about them."""

from django.db import models
from django.db.models import F, Q
from django.urls import reverse

from budgets.accounting.booking_terms import BookingTerms
from budgets.accounting.periods import Period
from gpuportal.core import clock
from gpuportal.core.lib.amounts import format_gpu_hours
from gpuportal.core.models import AppendOnly, User

from .accounts import Account, Pool
from .allocations import Allocation
from .prices import FundingCode


class RequestQuerySet(models.QuerySet["Request"]):
    def visible_to(self, user: User) -> "RequestQuerySet":
        """All but other people's drafts."""
        return self.filter(Q(sent_at__isnull=False) | Q(requester=user))


class Request(models.Model):
    """An ask for GPU-hours. It keeps both what was asked and what was approved."""

    class State(models.TextChoices):
        DRAFT = "draft"
        PENDING = "pending"
        CHANGES_ASKED = "changes_asked", "Changes asked"
        APPROVED = "approved"
        REFUSED = "refused"
        WITHDRAWN = "withdrawn"
        LAPSED = "lapsed"  # a booking whose time went by undecided

    class Kind(models.TextChoices):
        NEW = "new", "Request"
        TOP_UP = "top_up", "Top-up"  # more hours and weight in an allocation, within its period
        EXTENSION = "extension"  # more days for an allocation, so that its unspent hours do not lapse
        RENEWAL = "renewal"  # a new allocation to follow one
        BOOKING = "booking"  # GPUs between two times, paid from what the project already has

    OPEN = (State.DRAFT, State.PENDING, State.CHANGES_ASKED)

    kind = models.CharField(max_length=10, choices=Kind, default=Kind.NEW)
    based_on = models.ForeignKey(Allocation, models.PROTECT, null=True, blank=True, related_name="+")
    # While `new_project` is only proposed, this is the account that it would be made in.
    account = models.ForeignKey(Account, models.PROTECT, related_name="requests")
    new_project = models.CharField(max_length=100, blank=True)
    pool = models.ForeignKey(Pool, models.PROTECT, related_name="requests")
    requester = models.ForeignKey(User, models.PROTECT, related_name="requests")
    first_day = models.DateField()
    last_day = models.DateField()
    gpu_seconds = models.PositiveBigIntegerField()
    purpose = models.TextField(blank=True)
    # Only for a booking. Its days and GPU-seconds follow from these.
    gpus = models.PositiveIntegerField(null=True, blank=True)
    starts_at = models.DateTimeField(null=True, blank=True)
    ends_at = models.DateTimeField(null=True, blank=True)
    whole_nodes = models.BooleanField(default=False)
    # For the allocation that it makes. Empty is the usual one: see money/funding_codes.py.
    funding_code = models.CharField(max_length=FundingCode.LONGEST, blank=True)
    # The child's request that a manager had no room for, and asks their own parent to make room for.
    passed_up_from = models.ForeignKey(
        "self", models.PROTECT, null=True, blank=True, related_name="passed_up"
    )

    state = models.CharField(max_length=20, choices=State, default=State.DRAFT, db_index=True)
    # Goes up with every change, so that a decision made on an outdated page can be refused.
    version = models.PositiveIntegerField(default=1)
    created_at = models.DateTimeField(default=clock.now)
    # When it last went to its deciders.
    sent_at = models.DateTimeField(null=True, blank=True)
    # Why the parent's standing approval, if it has one, left it to them.
    waits_because = models.TextField(blank=True)
    # The highest account that it has gone up to for being overdue, and when.
    escalated_to = models.ForeignKey(Account, models.PROTECT, null=True, blank=True, related_name="+")
    escalated_at = models.DateTimeField(null=True, blank=True)

    decided_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    decided_at = models.DateTimeField(null=True, blank=True)
    decision_reason = models.TextField(blank=True)
    # `decided_by` is then the person who had set it.
    by_standing_approval = models.BooleanField(default=False)
    allocation = models.ForeignKey(Allocation, models.PROTECT, null=True, blank=True, related_name="requests")
    approved_first_day = models.DateField(null=True, blank=True)
    approved_last_day = models.DateField(null=True, blank=True)
    approved_gpu_seconds = models.PositiveBigIntegerField(null=True, blank=True)

    objects = RequestQuerySet.as_manager()

    class Meta:
        constraints = [
            models.CheckConstraint(condition=Q(first_day__lte=F("last_day")), name="request_has_days"),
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

    @property
    def approved_period(self) -> Period | None:
        if self.approved_first_day and self.approved_last_day:
            return Period(self.approved_first_day, self.approved_last_day)
        return None

    @property
    def is_open(self) -> bool:
        return self.state in self.OPEN

    @property
    def is_booking(self) -> bool:
        return self.kind == self.Kind.BOOKING

    @property
    def booking_terms(self) -> BookingTerms:
        assert self.gpus and self.starts_at and self.ends_at  # noqa: PT018
        return BookingTerms(self.gpus, self.starts_at, self.ends_at, self.whole_nodes)

    @property
    def summary(self) -> str:
        """What is asked, and for when."""
        if self.is_booking:
            return f"a booking of {self.booking_terms.described(self.pool)}"
        return f"{format_gpu_hours(self.gpu_seconds)} of {self.pool}, {self.period}"

    @property
    def is_proposal(self) -> bool:
        return bool(self.new_project) and self.state != self.State.APPROVED

    @property
    def adds_to_its_basis(self) -> bool:
        return self.kind in (self.Kind.TOP_UP, self.Kind.EXTENSION)

    @property
    def reopens(self) -> bool:
        """An extension that was asked in time keeps the unspent hours, however late it is decided."""
        basis = self.based_on
        return bool(self.kind == self.Kind.EXTENSION and self.sent_at and basis and basis.has_lapsed)

    @property
    def adds_to(self) -> Allocation | None:
        """What an approval adds to. None means a new allocation, as when a cut has ended the old one."""
        basis = self.based_on
        if basis is None or self.kind == self.Kind.RENEWAL:
            return None
        return basis if basis.state != "ended" or self.reopens else None

    @property
    def parent(self) -> Account:
        """The account that the hours would come from."""
        parent = self.account if self.is_proposal else self.account.parent
        assert parent is not None
        return parent

    @property
    def path(self) -> str:
        """Whom the hours are for, whether or not that account exists yet."""
        if self.is_proposal:
            return f"{self.account.path}/{self.new_project}".removeprefix("/")
        return self.account.path


class Remark(AppendOnly):
    """One line of a request's story: a comment, or a step with what was said about it."""

    request = models.ForeignKey(Request, models.PROTECT, related_name="remarks")
    # None is the portal itself.
    author = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    # Such as "asked for changes". Empty for a comment.
    step = models.TextField(blank=True)
    text = models.TextField(blank=True)
    at = models.DateTimeField(default=clock.now)

    def __str__(self) -> str:
        return f"{self.author or 'The portal'} {self.step or 'commented'}"
