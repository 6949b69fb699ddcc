"""Checks all statements by its own sums: day by day, in fractions, and from the stored rows."""

import math
from collections import Counter
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from fractions import Fraction
from zoneinfo import ZoneInfo

from django.db.models import Sum

from budgets.models import Account, Allocation, FundedInterval, FundingCode, Price
from budgets.money.monthly_statements import monthly_statement
from budgets.money.price_book import PriceBook
from gpuportal.core import clock


class Auditor:
    """It remembers closed statements, so each check also sees that they are as they were."""

    def __init__(self, lab):
        self.lab, self.closed = lab, {}

    def check(self):
        """Return whether an open month has a correction."""
        statements = [self.statement(self.lab.root, month) for month in PriceBook().months()]
        for statement in statements:
            self.check_totals(statement)
            if statement.closed_at:
                contents = replace(
                    statement, lines=[{**vars(line), "_state": None} for line in statement.lines]
                )
                assert self.closed.setdefault(statement.month, contents) == contents
        for earlier, later in zip(statements, statements[1:], strict=False):  # noqa: RUF007
            assert earlier.ends_at == later.starts_at
        if statements:
            check_lines(statements)
        return any(
            line.used_in != each.month for each in statements if not each.closed_at for line in each.lines
        )

    def statement(self, account, month):
        return monthly_statement(actor=self.lab.director, account=account, month=month)

    def check_totals(self, statement):
        total = in_cents(statement.totals)
        assert in_cents(line.amount for line in statement.lines) == total
        assert in_cents(each for code in statement.by_code for each in code.totals) == total
        assert in_cents(each for child in statement.by_account for each in child.totals) == total
        for child in statement.by_account[:1]:
            own = self.statement(Account.objects.get(pk=child.account_id), statement.month)
            below = [line for line in own.lines if line.lineage.split("/")[2] == str(child.account_id)]
            assert in_cents(line.amount for line in below) == in_cents(child.totals)


def in_cents(amounts):
    sums = Counter()
    for each in amounts:
        sums[each.currency] += each.cents
    return {currency: cents for currency, cents in sums.items() if cents}


def check_lines(statements):
    seconds, cents = Counter(), Counter()
    for line in (line for statement in statements for line in statement.lines):
        key = (
            line.allocation_id,
            line.lineage,
            line.used_in,
            line.funding_code,
            line.per_gpu_hour,
            line.currency,
        )
        seconds[key] += line.gpu_seconds
        cents[key] += line.cents

    first = min([statements[0].month, *(key[2] for key in seconds)])
    due, before_first = use_by_day(statements, first)
    assert {key: each for key, each in seconds.items() if each} == due
    for key, billed in cents.items():
        *_, price, currency = key
        exact = seconds[key] * Fraction(price or 0) / 3600 * (1 if currency == "JPY" else 100)
        assert billed == math.floor(exact + Fraction(1, 2))

    not_entered = sum(each.cost_until(clock.now()) for each in FundedInterval.objects.filter(ends_at=None))
    ahead = sum(
        each.cost_until(each.ends_at) - each.cost_until(clock.now())
        for each in FundedInterval.objects.filter(ends_at__gt=clock.now())
    )
    in_ledger = Allocation.objects.aggregate(charged=Sum("charged", default=0))["charged"]
    assert seconds.total() + before_first == in_ledger + not_entered - ahead


def use_by_day(statements, first):
    """What each line should come to, and the GPU-seconds from before the month `first`."""
    by_month = {each.month: each for each in statements}
    prices = list(Price.objects.order_by("-first_day"))
    codes = sorted(FundingCode.objects.all(), key=lambda each: each.first_day or date.min, reverse=True)

    def start_of(day):
        statement = by_month.get(day.replace(day=1))
        if statement is None and day > statements[-1].month:
            return statements[-1].ends_at
        midnight = datetime.combine(day, time.min, ZoneInfo((statement or statements[0]).time_zone))
        if statement is None:
            return midnight
        return statement.starts_at if day.day == 1 else max(statement.starts_at, midnight)

    due, before_first = Counter(), 0
    for interval in FundedInterval.objects.select_related("allocation"):
        end = min(interval.ends_at or clock.now(), clock.now())
        before_first += interval.cost_until(min(end, start_of(first)))
        day = max(first, interval.starts_at.date() - timedelta(days=2))
        while start_of(day) < end:
            after = day + timedelta(days=1)
            if used := interval.cost_until(min(end, start_of(after))) - interval.cost_until(start_of(day)):
                own = (each for each in prices if each.pool_id == interval.allocation.pool_id)
                price = next((each.per_gpu_hour for each in own if each.first_day <= day), None)
                own = (each for each in codes if each.allocation_id == interval.allocation_id)
                code = next((each.code for each in own if (each.first_day or date.min) <= day), "")
                month = day.replace(day=1)
                currency = by_month.get(month, statements[0]).currency
                due[interval.allocation_id, interval.lineage, month, code, price, currency] += used
            day = after
    return dict(due), before_first
