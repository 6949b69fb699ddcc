"""Closing a month: storing its statements' lines for good."""

from collections import defaultdict
from contextlib import suppress
from datetime import date, datetime, timedelta

from django.conf import settings
from django.db import transaction

from budgets.locking import lock_root
from budgets.models import Account, Allocation, ClosedMonth, FundedInterval, Pool, StatementLine
from budgets.money.lines import open_lines, past_digest, seal_of
from budgets.money.months import month_after
from budgets.money.price_book import PriceBook
from gpuportal.core import audit, clock
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import User

# Time for late reports of runs, and for people to put codes right.
CLOSES_AFTER = timedelta(days=5)


def close_month(*, actor: User | None, month: date) -> ClosedMonth:
    """An actor of None is the portal.

    The lines are worked out before the transaction, so that no dispatcher waits for them. Whatever changes
    meanwhile becomes a correction in the next month.
    """
    require(actor is None or actor.is_superuser, "Only an administrator can close a month.")
    book = PriceBook()
    starts_at, ends_at = (
        clock.from_seconds(book.calendar.start_of(day)) for day in (month, month_after(month))
    )
    _check_ready(book, month, ends_at)
    # The digest comes first, so that it cannot vouch for a change that the lines have missed.
    digest, lines = past_digest(book, month), open_lines(book, month, recount=True)
    closed = ClosedMonth(
        month=month,
        starts_at=starts_at,
        ends_at=ends_at,
        time_zone=settings.TIME_ZONE,
        currency=book.currency,
        closed_by=actor,
        account_names={str(account.pk): str(account) for account in Account.objects.all()},
        seals=_seals(lines),
        past_digest=digest,
    )
    with transaction.atomic():
        lock_root()
        _check_ready(PriceBook(), month, ends_at)
        closed.save()
        for line in lines:
            line.closed_month = closed
        StatementLine.objects.bulk_create(lines, batch_size=500)
        audit.record("month.close", closed, actor=actor, lines=len(lines))
    return closed


def close_due_months() -> None:
    book = PriceBook()
    for month in book.open_months():
        if closes_at(book, month) <= clock.now():
            with suppress(Refused):  # an administrator was first, or the next try will find it ready
                close_month(actor=None, month=month)


def closes_at(book: PriceBook, month: date) -> datetime:
    """A price that is set afterwards puts it off, so that past months wait while a lab enters its prices."""
    after = month_after(month)
    set_at = (each.set_at for prices in book.prices.values() for each in prices if each.first_day < after)
    return max([clock.from_seconds(book.calendar.start_of(after)), *set_at]) + CLOSES_AFTER


def _check_ready(book: PriceBook, month: date, ends_at: datetime) -> None:
    first = book.first_open_month
    if month in book.calendar.closed:
        raise Conflict(f"{month:%B %Y} is already closed.")
    if first is None or month < first:
        raise Refused(f"There is no statement for {month:%B %Y}.", field="month")
    if ends_at > clock.now():
        raise Refused(f"{month:%B %Y} is not over.", field="month")
    if month != first:
        raise Refused(f"Close {first:%B %Y} first.", field="month")
    running = FundedInterval.objects.filter(ends_at=None).values("allocation__pool")
    if behind := Pool.objects.filter(settled_at__lt=ends_at, pk__in=running).first():
        raise Conflict(f"The dispatcher has yet to charge the runs in {behind} up to the month's end.")


def _seals(lines: list[StatementLine]) -> dict[str, str]:
    pool_ids, by_pool = dict(Allocation.objects.values_list("id", "pool")), defaultdict(list)
    for line in lines:
        by_pool[str(pool_ids[line.allocation_id])].append(line)
    return {pool_id: seal_of(its_lines) for pool_id, its_lines in by_pool.items()}
