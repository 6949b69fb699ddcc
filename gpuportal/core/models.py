"""People, their tokens and notifications, and the audit trail."""

from typing import Any, NoReturn

from django.contrib.auth.models import AbstractUser
from django.core.serializers.json import DjangoJSONEncoder
from django.core.validators import RegexValidator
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
        help_text="In isolated mode, this person's jobs run as this account.",
    )
    is_trusted = models.BooleanField(
        "trusted",
        default=False,
        help_text="In shared mode, may submit commands. They run as the portal's own Unix user.",
    )
    is_on_call = models.BooleanField(
        "on-call", default=False, help_text="May drain nodes, and read every job's command and log."
    )

    def __str__(self) -> str:
        return self.full_name or self.username

    def get_full_name(self) -> str:
        return str(self)

    def get_short_name(self) -> str:
        return str(self)

    @property
    def is_operator(self) -> bool:
        return self.is_on_call or self.is_superuser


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
        indexes = [models.Index(fields=["subject_type", "subject_id"])]

    def __str__(self) -> str:
        return f"{self.actor_name}: {self.action} {self.subject_name}"


class Notification(models.Model):
    class Kind(models.TextChoices):
        REQUEST_WAITING = "request_waiting", "A request waits for my decision"
        REQUEST_DECIDED = "request_decided", "My request is decided"
        JOB_FAILED = "job_failed", "My job failed"
        JOB_UNFUNDED = "job_unfunded", "My job lost its funding"
        PROMISE_VOIDED = "promise_voided", "A start promised to my job is void"

    recipient = models.ForeignKey(User, models.CASCADE, related_name="notifications")
    kind = models.CharField(max_length=30, choices=Kind)
    text = models.TextField()
    link = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=clock.now)
    read_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["recipient"], condition=models.Q(read_at=None), name="unread_notifications")
        ]

    def __str__(self) -> str:
        return self.text
