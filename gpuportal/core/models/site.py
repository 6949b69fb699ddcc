"""What an administrator sets for the whole portal."""

from django.core.validators import MaxValueValidator, MinValueValidator, URLValidator
from django.db import models

RETENTION_DAYS = [MinValueValidator(1), MaxValueValidator(36_500)]


class SiteSettings(models.Model):
    """One row."""

    CHANGEABLE = [
        *("webhook_url", "overdue_days", "keep_variables_days", "keep_logs_days", "keep_checkpoints_days"),
        *("keep_notifications_days", "keep_deliveries_days"),
    ]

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
    keep_variables_days = models.PositiveIntegerField(
        "days to keep a job's variables",
        default=14,
        validators=RETENTION_DAYS,
        help_text="After its end. Until then, it can be submitted again.",
    )
    keep_logs_days = models.PositiveIntegerField(
        "days to keep a job's logs",
        default=90,
        null=True,
        blank=True,
        validators=RETENTION_DAYS,
        help_text="After its end. Empty keeps them for ever.",
    )
    keep_checkpoints_days = models.PositiveIntegerField(
        "days to keep a job's checkpoints",
        null=True,
        blank=True,
        validators=RETENTION_DAYS,
        help_text="With its default working directory, after its end. They are people's results, so empty "
        "leaves them to their owners. With a number, owners are told two weeks before any are deleted.",
    )
    keep_notifications_days = models.PositiveIntegerField(
        "days to keep notifications", default=180, null=True, blank=True, validators=RETENTION_DAYS
    )
    keep_deliveries_days = models.PositiveIntegerField(
        "days to keep copies of mail and webhook posts",
        default=30,
        null=True,
        blank=True,
        validators=RETENTION_DAYS,
    )
    # For what was stored before there were retentions, they count from here.
    retention_since = models.DateTimeField(null=True, blank=True, editable=False)

    class Meta:
        verbose_name_plural = "site settings"

    def __str__(self) -> str:
        return "Site settings"

    @classmethod
    def load(cls) -> "SiteSettings":
        return cls.objects.first() or cls(pk=1)
