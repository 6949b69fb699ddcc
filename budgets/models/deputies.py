"""People who decide requests in a manager's place."""

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from gpuportal.core import clock
from gpuportal.core.days import DayRange
from gpuportal.core.models import User

from .accounts import Membership


class DeputyQuerySet(models.QuerySet["Deputy"]):
    def not_over(self) -> "DeputyQuerySet":
        """Without those whose manager has left, or who have left themselves."""
        managing = Membership.objects.filter(role=Membership.Role.MANAGER, user__is_active=True)
        today = timezone.localdate(clock.now())
        return self.filter(last_day__gte=today, user__is_active=True, manager__in=managing.values("user"))

    def acting(self) -> "DeputyQuerySet":
        return self.not_over().filter(first_day__lte=timezone.localdate(clock.now()))


class Deputy(models.Model):
    """It is no membership, so it gives no other right, and covers only what the manager manages that day."""

    manager = models.ForeignKey(User, models.CASCADE, related_name="deputies")
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    first_day = models.DateField()
    last_day = models.DateField(db_index=True)

    objects = DeputyQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "deputies"
        constraints = [
            models.CheckConstraint(condition=Q(first_day__lte=F("last_day")), name="deputy_has_days"),
        ]

    def __str__(self) -> str:
        return f"{self.user}, deputy for {self.manager}"

    @property
    def period(self) -> DayRange:
        return DayRange(self.first_day, self.last_day)
