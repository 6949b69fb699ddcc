"""What people and the lab's channel are told."""

from django.db import models

from gpuportal.core import clock

from .people import User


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
        JOB_AT_RISK = "job_at_risk", "My job may lose its work, or has"
        JOB_CHANGED = "job_changed", "Someone else changes or cancels my job"
        JOB_IDLE = "job_idle", "My job leaves its GPUs idle"
        FILES_EXPIRING = "files_expiring", "Checkpoints of mine are about to be deleted"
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
    created_at = models.DateTimeField(default=clock.now)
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
