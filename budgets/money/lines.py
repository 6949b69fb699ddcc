"""Works out an open month's lines: what is due for all use up to its end, less what closed months billed.

So a late refund, a late charge, and a price or code that is changed for a closed month all become
corrections in the same way. Only funded intervals are read, so a charge needs no run and no job.
"""

import hashlib
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

from django.db.models import Min, Q, Sum

from budgets.models import Account, Allocation, FundingCode, StatementLine, ids_in
from budgets.selectors.usage import overlapping
from gpuportal.core import clock
from gpuportal.core.database import Seconds

from .amounts import priced
from .funding_codes import Codes, code_on, codes_by_allocation
from .ledger_use import ledger_use_before
from .months import month_after, months_from
from .price_book import PriceBook


class Terms(NamedTuple):
    used_in: date
    funding_code: str
    per_gpu_hour: Decimal | None
    currency: str


class Item(NamedTuple):
    """What is rounded. Its lines, over all statements, add up to its GPU-seconds priced once."""

    allocation_id: int
    lineage: str
    terms: Terms

    @classmethod
    def of(cls, line: StatementLine) -> "Item":
        terms = Terms(line.used_in, line.funding_code, line.per_gpu_hour, line.currency)
        return cls(line.allocation_id, line.lineage, terms)

    def cents_for(self, gpu_seconds: int) -> int:
        return priced([(gpu_seconds, self.terms.per_gpu_hour or Decimal())], self.terms.currency).cents


def open_lines(
    book: PriceBook, month: date, *, only: Q | None = None, until: int | None = None, recount: bool = False
) -> list[StatementLine]:
    """Unsaved, in their order on a statement. `only` is a condition on `allocation` and `lineage`.

    Closed months are read again only if their digest has changed, or with `recount`.
    """
    only, since, last = only or Q(), month, book.calendar.last_closed
    gpu_seconds: Counter[Item] = Counter()
    billed_cents: Counter[Item] = Counter()
    is_next = last and month == month_after(last.month)
    if last and is_next and (recount or past_digest(book, last.month) != last.past_digest):
        since = first_billed_month(book)
        for item, seconds, cents in _billed(only):
            gpu_seconds[item], billed_cents[item] = -seconds, cents

    due = _use(book, since, month, only, clock.to_seconds(clock.now()) if until is None else until)
    gpu_seconds.update(due)
    changed = {item: seconds for item, seconds in gpu_seconds.items() if seconds}
    if not changed:
        return []
    names = dict(Account.objects.values_list("id", "name"))
    pools = dict(Allocation.objects.values_list("id", "pool__name"))
    lines = [
        StatementLine(
            allocation_id=item.allocation_id,
            lineage=item.lineage,
            account_path="/".join(names[each] for each in ids_in(item.lineage)[1:]),
            pool_name=pools[item.allocation_id],
            **item.terms._asdict(),
            gpu_seconds=seconds,
            cents=item.cents_for(due[item]) - billed_cents[item],
        )
        for item, seconds in changed.items()
    ]
    return sorted(lines, key=_order)


def first_billed_month(book: PriceBook) -> date:
    """Use before it is on no statement. A price that is dated before the first closed month moves it back."""
    corrected = StatementLine.objects.aggregate(first=Min("used_in"))["first"]
    return min(filter(None, [corrected, book.first_priced_month, *book.calendar.closed]))


def past_digest(book: PriceBook, month: date) -> str:
    """Of what each allocation used up to the month's end, and of the prices and codes until then.

    It reads only the intervals that end later, so an open month costs the same however old the lab is.
    """
    end = month_after(month)
    used = ledger_use_before(clock.from_seconds(book.calendar.start_of(end)), Allocation.objects.all())
    codes = codes_by_allocation(FundingCode.objects.exclude(first_day__gte=end))
    prices = [
        (price.pool_id, price.first_day, price.per_gpu_hour)
        for prices in book.prices.values()
        for price in prices
        if price.first_day < end
    ]
    return _digest([sorted(prices), [(pk, used[pk], codes[pk]) for pk in sorted(used)]])


def seal_of(lines: Iterable[StatementLine]) -> str:
    """Of all that the lines say. Closed months store it, so it must never be worked out differently."""
    return _digest(
        [
            f"{line.used_in}|{line.allocation_id}|{line.lineage}|{line.account_path}|{line.pool_name}|"
            f"{line.funding_code}|{line.per_gpu_hour}|{line.currency}|{line.gpu_seconds}|{line.cents}"
            for line in lines
        ]
    )


def _digest(values: Iterable[object]) -> str:
    return hashlib.sha256("\n".join(map(str, values)).encode()).hexdigest()


def _billed(only: Q) -> Iterator[tuple[Item, int, int]]:
    rows: Any = StatementLine.objects.filter(only).values_list("allocation", "lineage", *Terms._fields)
    for allocation_id, lineage, *terms, seconds, cents in rows.annotate(Sum("gpu_seconds"), Sum("cents")):
        yield Item(allocation_id, lineage, Terms(*terms)), int(seconds), int(cents)


def _use(book: PriceBook, first: date, last: date, only: Q, until: int) -> Counter[Item]:
    """GPU-seconds from the month `first` to `last`, split wherever the month, price or code changes."""
    after, start_of = month_after(last), cache(book.calendar.start_of)
    since, until = start_of(first), min(until, start_of(after))

    @cache
    def steps(pool_id: int, codes: Codes) -> tuple[list[int], list[Terms]]:
        changes = {price.first_day for price in book.prices.get(pool_id, [])} | {day for day, _ in codes}
        days = sorted({*months_from(first, before=after), *(day for day in changes if first < day < after)})
        return [*map(start_of, days), start_of(after)], [
            Terms(day.replace(day=1), code_on(codes, day), book.price_on(pool_id, day), book.currency_on(day))
            for day in days
        ]

    codes = codes_by_allocation(FundingCode.objects.all())
    by_step: dict[tuple[int, int, str], Counter[int]] = defaultdict(Counter)
    for pool_id, allocation_id, lineage, gpus, start, end in _intervals(since, until, only):
        bounds, seconds = steps(pool_id, codes[allocation_id])[0], by_step[pool_id, allocation_id, lineage]
        start, end = max(start, since), until if end is None else min(end, until)
        while start < end:
            step = bisect_right(bounds, start) - 1
            seconds[step] += gpus * (min(end, bounds[step + 1]) - start)
            start = bounds[step + 1]

    use: Counter[Item] = Counter()
    for (pool_id, allocation_id, lineage), seconds in by_step.items():
        terms = steps(pool_id, codes[allocation_id])[1]
        for step, amount in seconds.items():
            use[Item(allocation_id, lineage, terms[step])] += amount
    return use


def _intervals(since: int, until: int, only: Q) -> Iterator[tuple[Any, ...]]:
    """One statement, so it sees one moment without a lock."""
    rows: Any = overlapping(clock.from_seconds(since), clock.from_seconds(until)).filter(only)
    fields = ("allocation__pool", "allocation", "lineage", "gpus", Seconds("starts_at"), Seconds("ends_at"))
    return rows.values_list(*fields).iterator()


def _order(line: StatementLine) -> tuple[object, ...]:
    """The month's own use comes first. A credit comes before the charge that replaces it."""
    return (
        *(-line.used_in.toordinal(), line.account_path.casefold().split("/"), line.pool_name),
        *(line.allocation_id, line.gpu_seconds > 0, line.funding_code, line.per_gpu_hour or 0),
    )
