"""The time zones that budgets' days are kept in. midnights.py reads and writes these."""

from django.db import models

from gpuportal.core.models import AppendOnly


class FixedDays(AppendOnly):
    """Days up to `until` begin at midnight in `zone`, unless a row with an earlier `until` has them."""

    until = models.DateField(db_index=True)
    zone = models.CharField(max_length=100)

    class Meta:
        verbose_name_plural = "fixed days"

    def __str__(self) -> str:
        return f"{self.zone} until {self.until}"
