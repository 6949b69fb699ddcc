"""Closed months and their statements' lines. They copy all that they show, so nothing later changes them."""

from decimal import Decimal

from django.db import models

from budgets.money.amounts import Money, as_gpu_hours, as_price, format_price
from gpuportal.core import clock
from gpuportal.core.models import AppendOnly, User

from .allocations import Allocation
from .prices import FundingCode, Price


class ClosedMonth(AppendOnly):
    # Its first day.
    month = models.DateField(unique=True)
    # It starts where the month before it ended, even if the time zone changed in between.
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField()
    time_zone = models.CharField(max_length=100)
    currency = models.CharField(max_length=3)
    closed_at = models.DateTimeField(default=clock.now)
    # None is the portal itself.
    closed_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    # What each account was called, by its id.
    account_names = models.JSONField()
    # A digest of each pool's lines, by its id, so that `verify` notices an edit in the database.
    seals = models.JSONField()
    # A digest of all use, prices and codes up to its end. While that holds, there is nothing to correct.
    past_digest = models.CharField(max_length=64)

    def __str__(self) -> str:
        return f"{self.month:%B %Y}"


class StatementLine(AppendOnly):
    """One allocation's use in one month, under one code and at one price. An open month's are not stored."""

    closed_month = models.ForeignKey(ClosedMonth, models.PROTECT, related_name="lines")
    # Earlier than the statement's own month if the line is a correction.
    used_in = models.DateField()
    allocation = models.ForeignKey(Allocation, models.PROTECT, related_name="+")
    # Where the project stood in the tree at the time of use, as ids and as names.
    lineage = models.CharField(max_length=400)
    account_path = models.TextField()
    pool_name = models.CharField(max_length=40)
    funding_code = models.CharField(max_length=FundingCode.LONGEST, blank=True)
    # None on days for which the pool had no price.
    per_gpu_hour = models.DecimalField(
        max_digits=Price.DIGITS, decimal_places=Price.DECIMALS, null=True, blank=True
    )
    currency = models.CharField(max_length=3)
    # Both are negative for a credit. Cents stand for the currency's smallest unit, whatever that is.
    gpu_seconds = models.BigIntegerField()
    cents = models.BigIntegerField()

    def __str__(self) -> str:
        return f"{self.account_path}, {self.used_in:%B %Y}: {self.amount}"

    @property
    def amount(self) -> Money:
        return Money(self.cents, self.currency)

    @property
    def gpu_hours(self) -> Decimal:
        return as_gpu_hours(self.gpu_seconds)

    @property
    def price(self) -> Decimal | None:
        return None if self.per_gpu_hour is None else as_price(self.per_gpu_hour, self.currency)

    @property
    def price_in_words(self) -> str:
        return "no price" if self.per_gpu_hour is None else format_price(self.per_gpu_hour, self.currency)
