"""People, their tokens and notifications, and the audit trail."""

from typing import Any, NoReturn

from django.contrib.auth.models import AbstractUser
from django.core.serializers.json import DjangoJSONEncoder
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator, URLValidator
from django.db import models

from . import clock


class AppendOnlyQuerySet(models.QuerySet[Any]):
    def update(self, **changes: Any) -> NoReturn:
        raise TypeError(f"{self.model.__name__} rows are never changed.")

    def delete(self) -> NoReturn:
        raise TypeError(f"{self.model.__name__} rows are never deleted.")


class AppendOnly(models.Model):
    """A record of the past. A mistake is put right by a further row."""

    objects = AppendOnlyQuerySet.as_manager()

    class Meta:
        abstract = True

    def save(self, **options: Any) -> None:
        if not self._state.adding:
            raise TypeError(f"{type(self).__name__} rows are never changed.")
        super().save(**options)

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"{type(self).__name__} rows are never deleted.")


class User(AbstractUser):
    """A person. Django's superuser is the portal's administrator."""

    # One field for the name, because not every name splits in two.
    first_name = None  # type: ignore[assignment]
    last_name = None  # type: ignore[assignment]
    full_name = models.CharField(max_length=150, blank=True)
    unix_account = models.CharField(
        "Unix account",
        max_length=32,
        blank=True,
        validators=[RegexValidator(r"^[A-Za-z_][A-Za-z0-9_.-]*\Z", "That is not a Unix account name.")],
        help_text="Their jobs run as this account on Slurm, on Kubernetes and in isolated mode.",
    )
    is_trusted = models.BooleanField(
        "trusted",
        default=False,
        help_text="In shared mode, may submit commands. They run as the portal's own Unix user.",
    )
    is_on_call = models.BooleanField(
        "on-call",
        default=False,
        help_text="Is alerted, may drain nodes and stop runs, and reads every job's command and log.",
    )
    # Kinds of notification.
    muted = models.JSONField(default=list, blank=True)

    # The OpenID provider's address and its lasting id for them, and their groups at their last sign-in.
    oidc_identity = models.CharField(max_length=500, blank=True)
    oidc_groups = models.JSONField(default=list, blank=True)
    groups_read_at = models.DateTimeField(null=True, blank=True)
    # No administrator added them, so they stay only while a group or a role keeps them.
    came_by_group = models.BooleanField(default=False)
    # Fields such as "is_on_call" that are set only because of a group, and so end with it.
    marks_from_groups = models.JSONField(default=list, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["oidc_identity"],
                condition=~models.Q(oidc_identity=""),
                name="one_person_per_identity",
            )
        ]

    def __str__(self) -> str:
        return self.full_name or self.username

    def get_full_name(self) -> str:
        return str(self)

    def get_short_name(self) -> str:
        return str(self)

    @property
    def is_operator(self) -> bool:
        return self.is_on_call or self.is_superuser


class PasswordTry(models.Model):
    """A recent attempt to sign in by password, unless it succeeded."""

    # Of what was typed as the username, which is now and then a password.
    username_digest = models.CharField(max_length=64, db_index=True)
    address = models.CharField(max_length=64, db_index=True)
    at = models.DateTimeField(default=clock.now)

    def __str__(self) -> str:
        return f"From {self.address}"


class Token(models.Model):
    """Lets a program use the API as a person. Only a hash of its secret is kept."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    read_only = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=clock.now)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return self.name


class MachineToken(models.Model):
    """Lets a machine do one thing, as nobody. Only a hash of its secret is kept."""

    class Scope(models.TextChoices):
        COLLECT = "collect", "Post GPU samples"
        METRICS = "metrics", "Read /metrics"

    name = models.CharField(max_length=100)
    scope = models.CharField(max_length=20, choices=Scope)
    digest = models.CharField(max_length=64, unique=True)
    # None means the portal, or whoever ran `manage.py machine_token`.
    created_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    created_at = models.DateTimeField(default=clock.now)
    revoked_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return self.name


class KeyedCall(models.Model):
    """A call to the API that had an idempotency key, and its answer."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    key = models.CharField(max_length=100)
    # Of its route and body, which may hold secrets.
    fingerprint = models.CharField(max_length=64)
    made_at = models.DateTimeField(default=clock.now, db_index=True)
    # None until it is answered.
    status = models.PositiveSmallIntegerField(null=True, blank=True)
    answer = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="one_call_per_key")]

    def __str__(self) -> str:
        return self.key


class AuditEvent(AppendOnly):
    """Who changed what. Names are kept as text too, so that the record outlives a renaming."""

    at = models.DateTimeField(default=clock.now)
    # No actor means the portal itself.
    actor = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    actor_name = models.CharField(max_length=150)
    action = models.CharField(max_length=60)
    subject_type = models.CharField(max_length=60)
    subject_id = models.BigIntegerField()
    subject_name = models.TextField()
    details = models.JSONField(default=dict, blank=True, encoder=DjangoJSONEncoder)

    class Meta:
        indexes = [models.Index(fields=["subject_type", "subject_id"]), models.Index(fields=["action"])]

    def __str__(self) -> str:
        return f"{self.actor_name}: {self.action} {self.subject_name}"


class Notification(models.Model):
    class Kind(models.TextChoices):
        REQUEST_WAITING = "request_waiting", "A request waits for my decision"
        REQUEST_OVERDUE = "request_overdue", "A decision of mine is overdue"
        REQUEST_DECIDED = "request_decided", "My request is decided, sent back or passed up"
        REQUEST_COMMENT = "request_comment", "Someone comments on a request of mine, or for me"
        BUDGET_CHANGED = "budget_changed", "My budget is granted, cut, moved or lent"
        BUDGET_LOW = "budget_low", "My budget is 80% used"
        BUDGET_SPENT = "budget_spent", "My budget is spent"
        BUDGET_ENDING = "budget_ending", "My budget is about to end"
        WEEKLY_REPORT = "weekly_report", "A weekly report that I asked for is ready"
        JOB_FAILED = "job_failed", "My job fails"
        JOB_UNFUNDED = "job_unfunded", "My job loses its funding"
        JOB_CHANGED = "job_changed", "Someone else changes or cancels my job"
        JOB_IDLE = "job_idle", "My job leaves its GPUs idle"
        EXEMPTION = "exemption", "An exemption for idle GPUs waits for me, or mine is decided"
        STRAY_PROCESS = "stray_process", "A process is on a GPU that no run holds"
        PROMISE_VOIDED = "promise_voided", "A start promised to my job is void"
        NODE_EMPTY = "node_empty", "A node that I drained is empty"
        ALERT = "alert", "Something needs on-call, and that is me"

    recipient = models.ForeignKey(User, models.CASCADE, related_name="notifications")
    kind = models.CharField(max_length=30, choices=Kind)
    text = models.TextField()
    link = models.CharField(max_length=200, blank=True)
    # If set, a person is told only once of whatever has this key.
    key = models.CharField(max_length=100, blank=True, db_index=True)
    created_at = models.DateTimeField(default=clock.now)
    read_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["recipient"], condition=models.Q(read_at=None), name="unread_notifications")
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["recipient", "key"], condition=~models.Q(key=""), name="told_once"
            )
        ]

    def __str__(self) -> str:
        return self.text


class Delivery(models.Model):
    """A message to be mailed or posted. It is stored with the change that it tells of, and sent later."""

    # None means the webhook.
    recipient = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="+")
    text = models.TextField()
    link = models.CharField(max_length=200, blank=True)
    key = models.CharField(max_length=100, blank=True)
    # When to try next. None once it is sent or given up on.
    due_at = models.DateTimeField(null=True, blank=True, default=clock.now, db_index=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    sent_at = models.DateTimeField(null=True, blank=True)
    error = models.TextField(blank=True)

    class Meta:
        verbose_name_plural = "deliveries"
        constraints = [
            models.UniqueConstraint(fields=["key"], condition=~models.Q(key=""), name="posted_once")
        ]

    def __str__(self) -> str:
        return f"To {self.recipient or 'the webhook'}: {self.text[:60]}"


class SiteSettings(models.Model):
    """One row: what an administrator sets for the whole portal."""

    webhook_url = models.URLField(
        "webhook",
        max_length=1000,
        blank=True,
        validators=[URLValidator(["http", "https"])],
        help_text="A Slack-compatible incoming webhook. It is told about requests, budgets and failed jobs.",
    )
    overdue_days = models.PositiveSmallIntegerField(
        "days until a request is overdue",
        default=3,
        validators=[MinValueValidator(1), MaxValueValidator(365)],
    )

    class Meta:
        verbose_name_plural = "site settings"

    def __str__(self) -> str:
        return "Site settings"

    @classmethod
    def load(cls) -> "SiteSettings":
        return cls.objects.first() or cls(pk=1)
