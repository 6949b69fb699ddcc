"""Which funding code an allocation has on a day, and which a new one starts with."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, datetime

from django.db.models import F, QuerySet

from budgets.accounting.periods import Period
from budgets.models import Account, Allocation, FundingCode, Pool, Request

# An allocation's codes, each with its first day, oldest first.
Codes = tuple[tuple[date, str], ...]


def in_order(rows: QuerySet[FundingCode]) -> QuerySet[FundingCode]:
    return rows.order_by(F("first_day").asc(nulls_first=True))


def codes_by_allocation(rows: QuerySet[FundingCode]) -> dict[int, Codes]:
    codes: dict[int, Codes] = defaultdict(tuple)
    for allocation_id, first_day, code in in_order(rows).values_list("allocation", "first_day", "code"):
        codes[allocation_id] += ((first_day or date.min, code),)
    return codes


def codes_of(allocation: Allocation) -> Codes:
    return codes_by_allocation(allocation.funding_codes.all())[allocation.pk]


def code_on(codes: Codes, day: date) -> str:
    return next((code for first_day, code in reversed(codes) if first_day <= day), "")


def usual_code(account: Account, pool: Pool, starts_at: datetime, ends_at: datetime) -> str:
    """The code for a new allocation: that of the account's others or, if they have none, of its parent's.

    Those are the ones that overlap it, or else the last before it. If they differ, nothing is guessed.
    """
    owners = [account.pk, account.parent_id]
    rows = FundingCode.objects.filter(allocation__account__in=owners, allocation__pool=pool)
    if not (codes := codes_by_allocation(rows)):
        return ""
    begun = Allocation.objects.filter(pool=pool, starts_at__lt=ends_at).exclude(starts_at=F("ends_at"))
    for owner in owners:
        allocations = list(begun.filter(account=owner))
        last_end = max((each.ends_at for each in allocations), default=None)
        nearest = [each for each in allocations if each.ends_at > starts_at or each.ends_at == last_end]
        day = Period.covering(starts_at, ends_at).first_day
        if any(found := {code_on(codes[each.pk], day) for each in nearest}):
            return _if_only_one(found)
    return ""


def code_to_follow(allocations: Sequence[Allocation], day: date) -> str | None:
    """For an allocation that renews or replaces these. None leaves it to `usual_code`."""
    codes = codes_by_allocation(FundingCode.objects.filter(allocation__in=allocations))
    return _if_only_one(code_on(codes[each.pk], day) for each in allocations) if codes else None


def default_code(request: Request) -> str:
    """The code of its allocation if it names none."""
    if request.based_on:
        return code_on(codes_of(request.based_on), request.first_day)
    account = Account(parent=request.parent) if request.is_proposal else request.account
    return usual_code(account, request.pool, request.period.starts_at, request.period.ends_at)


def code_if_approved(request: Request) -> str:
    return request.funding_code or default_code(request)


def _if_only_one(codes: Iterable[str]) -> str:
    distinct = set(codes)
    return distinct.pop() if len(distinct) == 1 else ""
