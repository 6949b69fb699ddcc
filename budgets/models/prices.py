"""What a GPU-hour costs, and which funding code pays for it."""

from django.db import models
from django.db.models import Q

from gpuportal.core import clock

from .accounts import Pool
from .allocations import Allocation


class LabCurrency(models.Model):
    """One row, made with the first price. A closed month keeps the currency that it was closed in."""

    code = models.CharField(max_length=3)

    class Meta:
        verbose_name_plural = "lab currency"

    def __str__(self) -> str:
        return self.code


class Price(models.Model):
    """It holds from its first day until the pool's next price."""

    DIGITS, DECIMALS = 12, 4

    pool = models.ForeignKey(Pool, models.PROTECT, related_name="prices")
    first_day = models.DateField()
    per_gpu_hour = models.DecimalField(max_digits=DIGITS, decimal_places=DECIMALS)
    set_at = models.DateTimeField(default=clock.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["pool", "first_day"], name="one_price_a_day"),
            models.CheckConstraint(condition=Q(per_gpu_hour__gte=0), name="price_is_not_negative"),
        ]

    def __str__(self) -> str:
        return f"Price of {self.pool} from {self.first_day}"


class FundingCode(models.Model):
    """What an allocation's use is billed to, from a day until its next code."""

    LONGEST = 100

    allocation = models.ForeignKey(Allocation, models.PROTECT, related_name="funding_codes")
    # None is the allocation's start, whichever time zone its days are in.
    first_day = models.DateField(null=True, blank=True)
    # Empty ends the code before it.
    code = models.CharField(max_length=LONGEST, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["allocation", "first_day"], name="one_code_a_day")]

    def __str__(self) -> str:
        return self.code or "No code"
