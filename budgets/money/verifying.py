"""Checks a pool's statements against its ledger."""

from collections import Counter
from collections.abc import Iterator

from django.db.models import Q, Sum

from budgets.models import ClosedMonth, Pool, StatementLine
from gpuportal.core import clock

from .amounts import Money
from .ledger_use import ledger_use_before
from .lines import Item, first_billed_month, open_lines, seal_of
from .price_book import PriceBook


def statement_differences(pool: Pool) -> Iterator[str]:
    if not PriceBook().is_in_use:
        return
    yield from _closed_months(pool)
    # It takes several queries and no lock. What a refund between two of them causes is gone the second time.
    if found := list(_against_the_ledger(pool)):
        again = set(_against_the_ledger(pool))
        yield from (difference for difference in found if difference in again)


def _closed_months(pool: Pool) -> Iterator[str]:
    seconds: Counter[Item] = Counter()
    cents: Counter[Item] = Counter()
    before = None
    for closed in ClosedMonth.objects.defer("account_names").order_by("month"):
        if before and before.ends_at != closed.starts_at:
            yield f"The statements of {closed} do not begin where those of {before} end."
        before, lines = closed, list(closed.lines.filter(allocation__pool=pool).order_by("id"))
        if seal_of(lines) != closed.seals.get(str(pool.pk), seal_of([])):
            yield f"The statements of {closed} have been changed since the month was closed."
        for line in lines:
            item = Item.of(line)
            seconds[item] += line.gpu_seconds
            if (due := item.cents_for(seconds[item]) - cents[item]) != line.cents:
                yield (
                    f"In {closed}, allocation {line.allocation_id} is billed {line.amount}. "
                    f"Its hours at their price come to {Money(due, line.currency)}."
                )
            cents[item] += line.cents


def _against_the_ledger(pool: Pool) -> Iterator[str]:
    """Up to the start of today, since the last seconds of a live run are often refunded."""
    book = PriceBook()
    if not (months := book.open_months()):
        return
    since, until = map(book.calendar.start_of, (first_billed_month(book), book.calendar.today()))
    only = Q(allocation__pool=pool)
    closed = StatementLine.objects.filter(only).values_list("allocation").annotate(Sum("gpu_seconds"))
    stated = Counter({allocation_id: int(seconds) for allocation_id, seconds in closed})
    for month in months:
        for line in open_lines(book, month, only=only, until=until):
            stated[line.allocation_id] += line.gpu_seconds

    charged = Counter(ledger_use_before(clock.from_seconds(until), pool.allocations.all()))
    charged.subtract(ledger_use_before(clock.from_seconds(since), pool.allocations.all()))
    for pk in sorted(stated.keys() | charged.keys()):
        if stated[pk] != charged[pk]:
            yield (
                f"Allocation {pk} has {stated[pk]:,} GPU-seconds on the monthly statements, "
                f"and {charged[pk]:,} in its ledger for those days."
            )
