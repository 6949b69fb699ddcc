"""Checks on input that several services share."""

from decimal import Decimal

from django.utils import timezone

from budgets.accounting import midnights
from budgets.accounting.periods import Period
from budgets.models import Account, FundingCode, Pool
from gpuportal import limits
from gpuportal.core.errors import Refused
from gpuportal.core.lib.amounts import format_gpu_hours, format_gpus
from gpuportal.core.lib.durations import HOUR

FURTHEST_YEARS = 10


def checked_amount(gpu_hours: Decimal | float, pool: Pool, period: Period) -> int:
    """GPU-hours as whole GPU-seconds, if the pool could give that much over the period."""
    hours = Decimal(gpu_hours)
    if not hours.is_finite() or hours <= 0:
        raise Refused("The amount must be more than 0 GPU-hours.", field="gpu_hours")
    whole_pool = pool.gpus * period.seconds
    if hours > Decimal(whole_pool) / HOUR:
        raise Refused(
            f"All of {pool}, with {format_gpus(pool.gpus)}, gives {format_gpu_hours(whole_pool)} "
            "in this period.",
            field="gpu_hours",
        )
    return max(1, round(hours * HOUR))


def check_period(period: Period, *, may_have_begun: bool = False) -> None:
    # The calendar's date and the budgets' date differ for part of the day after a change of time zone.
    today = min(timezone.localdate(), midnights.today())
    if period.last_day < period.first_day:
        raise Refused("The period ends before it starts.", field="last_day")
    if period.is_over:
        raise Refused("That period is over.", field="last_day")
    if period.last_day.year > today.year + FURTHEST_YEARS:
        raise Refused(f"A period ends within {FURTHEST_YEARS} years.", field="last_day")
    if period.first_day < today and not may_have_begun:
        raise Refused("A period starts today or later.", field="first_day")


def check_fundable(account: Account) -> None:
    if account.is_root:
        raise Refused(f"{account} is the root: it has all that each pool offers.", field="account")
    if account.archived_at:
        raise Refused(f"{account} is archived.", field="account")


def checked_sibling(account: Account, other: Account) -> Account:
    other = Account.objects.get(pk=other.pk)
    if other == account or other.parent_id != account.parent_id:
        raise Refused(f"Choose another account in {account.parent}.", field="to")
    check_fundable(other)
    return other


def checked_text(text: str, field: str, *, needed_because: str = "") -> str:
    text = text.strip()
    if len(text) > limits.TEXT_CHARACTERS:
        raise Refused(f"Keep it to {limits.TEXT_CHARACTERS:,} characters.", field=field)
    if needed_because and not text:
        raise Refused(needed_because, field=field)
    return text


def checked_funding_code(code: str, field: str = "funding_code") -> str:
    code = code.strip()
    if len(code) > FundingCode.LONGEST or not code.isprintable():
        raise Refused(
            f"A funding code is one line of at most {FundingCode.LONGEST} printable characters.", field=field
        )
    return code
