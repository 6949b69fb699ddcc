"""What keeps reports quick, and who gets them by mail."""

from django.db import models

from budgets.models import Account, Pool
from gpuportal.core.models import User


class RunningTotal(models.Model):
    """All that a pool did from its first day to the end of `day`. So any period is one row less another.

    These are derived, and can be deleted at any time. metrics/pyramid/sums.py says what the JSON holds.
    """

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="running_totals")
    day = models.DateField()
    # Apart, because a trend reads many rows and needs only the first.
    levels = models.JSONField()
    details = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pool", "day"], name="one_total_per_pool_and_day")]

    def __str__(self) -> str:
        return f"{self.pool} to {self.day}"


class DaySoFar(models.Model):
    """What a large pool had done today by `at`. It is derived too, and holds the same JSON."""

    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True, related_name="+")
    at = models.DateTimeField()
    levels = models.JSONField()
    details = models.JSONField()

    class Meta:
        verbose_name_plural = "days so far"

    def __str__(self) -> str:
        return f"{self.pool} at {self.at}"


class Summing(models.Model):
    """The terms on which a pool's running totals are being made. Its row is the lock for changing them."""

    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True, related_name="+")
    time_zone = models.CharField(max_length=64)
    # Goes up whenever totals are thrown away, so that one that was being made meanwhile is not stored.
    version = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Summing of {self.pool}"


class Subscription(models.Model):
    """A manager's wish for a weekly report."""

    user = models.ForeignKey(User, models.CASCADE, related_name="subscriptions")
    pool = models.ForeignKey(Pool, models.CASCADE, related_name="+")
    account = models.ForeignKey(Account, models.CASCADE, related_name="+")
    # The last day that it has been sent a report on.
    sent_until = models.DateField(null=True, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "pool", "account"], name="one_subscription")]

    def __str__(self) -> str:
        return f"Weekly report on {self.account} in {self.pool}"
