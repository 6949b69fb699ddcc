"""Changing what an allocation's use is billed to."""

from datetime import date, timedelta

from django.db import transaction

from budgets.locking import lock_pool
from budgets.models import Allocation, FundingCode
from budgets.money.funding_codes import code_on, codes_of
from budgets.money.price_book import PriceBook
from budgets.money.readers import may_set_code
from gpuportal.core import audit
from gpuportal.core.errors import Refused, require
from gpuportal.core.models import User

from .checks import checked_funding_code


def require_code_setter(actor: User, allocation: Allocation) -> None:
    require(
        may_set_code(actor, allocation.account),
        f"Only a manager above {allocation.account}, or an administrator, can set its funding code.",
    )


@transaction.atomic
def set_funding_code(
    *, actor: User, allocation: Allocation, code: str, first_day: date | None = None
) -> Allocation:
    """Bill its use to `code` from `first_day` on, in place of any later code. An empty one is none."""
    lock_pool(allocation.pool_id)
    allocation = Allocation.objects.select_related("account__parent").get(pk=allocation.pk)
    require_code_setter(actor, allocation)
    book, period, code = PriceBook(), allocation.period, checked_funding_code(code, "code")
    first_day = max(first_day or usual_first_day(allocation, book), period.first_day)
    if first_day > period.last_day:
        raise Refused(f"Give a first day within the allocation's period, {period}.", field="first_day")
    if book.is_closed(first_day) and not actor.is_superuser:
        raise Refused(
            f"{first_day:%B %Y} is closed, so only an administrator can move its use to another code.",
            field="first_day",
        )

    before, is_whole = codes_of(allocation), first_day == period.first_day
    rows = allocation.funding_codes.all()
    (rows if is_whole else rows.filter(first_day__gte=first_day)).delete()
    if code != ("" if is_whole else code_on(before, first_day - timedelta(days=1))):
        FundingCode.objects.create(
            allocation=allocation, code=code, first_day=None if is_whole else first_day
        )
    if codes_of(allocation) != before:
        codes = {"old": code_on(before, first_day), "new": code}
        audit.record(
            "allocation.set_code", allocation, actor=actor, first_day=first_day, for_administrators=codes
        )
    return allocation


def usual_first_day(allocation: Allocation, book: PriceBook) -> date:
    """A first code covers all that is not closed. A later one begins today."""
    first_day = allocation.period.first_day
    if allocation.funding_codes.exists():
        return max(first_day, book.calendar.today())
    return (book.is_closed(first_day) and book.first_open_month) or first_day
