"""Setting prices and the lab's currency. A change for a closed month is corrected in the open one."""

import re
from datetime import date
from decimal import Decimal

from django.db import transaction
from django.utils import timezone

from budgets.locking import lock_root
from budgets.models import LabCurrency, Pool, Price
from gpuportal.core import audit, clock
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import User

from .checks import FURTHEST_YEARS

# So that a year of the largest pool, in cents, fits the database's integers.
HIGHEST_PRICE = 1_000_000


def require_price_setter(actor: User) -> None:
    require(actor.is_superuser, "Only an administrator can change prices and the currency.")


@transaction.atomic
def set_price(
    *, actor: User, pool: Pool, per_gpu_hour: Decimal, first_day: date | None = None, currency: str = ""
) -> Price:
    """From `first_day`, or today, until the pool's next price. The lab's first price names its currency."""
    require_price_setter(actor)
    lock_root()
    first_day, per_gpu_hour = first_day or timezone.localdate(), checked_price(per_gpu_hour)
    if abs(first_day.year - timezone.localdate().year) > FURTHEST_YEARS:
        raise Refused(f"A price begins within {FURTHEST_YEARS} years of today.", field="first_day")
    stored = LabCurrency.objects.first()
    if not (stored or currency):
        raise Refused("The first price needs the lab's currency, such as EUR.", field="currency")
    if stored and currency and checked_currency(currency) != stored.code and Price.objects.exists():
        raise Refused(f"The lab's prices are in {stored}. Change its currency first.", field="currency")
    if currency:
        set_currency(actor=actor, currency=currency)

    price = pool.prices.filter(first_day=first_day).first() or Price(pool=pool, first_day=first_day)
    if (old := price.per_gpu_hour) != per_gpu_hour:
        price.per_gpu_hour, price.set_at = per_gpu_hour, clock.now()
        price.save()
        audit.record("pool.set_price", pool, actor=actor, first_day=first_day, old=old, new=per_gpu_hour)
    return price


@transaction.atomic
def remove_price(*, actor: User, price: Price) -> None:
    """The price before it, if there is one, then holds on its days."""
    require_price_setter(actor)
    lock_root()
    if not Price.objects.filter(pk=price.pk).delete()[0]:
        raise Conflict("That price has already been removed.")
    audit.record(
        "pool.remove_price", price.pool, actor=actor, first_day=price.first_day, old=price.per_gpu_hour
    )


@transaction.atomic
def set_currency(*, actor: User, currency: str) -> LabCurrency:
    """For all months that are not closed. Nothing is converted: the prices keep their numbers."""
    require_price_setter(actor)
    lock_root()
    stored, currency = LabCurrency.objects.first() or LabCurrency(pk=1), checked_currency(currency)
    if (old := stored.code) != currency:
        stored.code = currency
        stored.save()
        audit.record("lab.set_currency", stored, actor=actor, old=old, new=currency)
    return stored


def checked_currency(text: str) -> str:
    if not re.fullmatch("[A-Za-z]{3}", text.strip()):
        raise Refused("A currency is its code of three letters, such as EUR or USD.", field="currency")
    return text.strip().upper()


def checked_price(price: Decimal) -> Decimal:
    if not price.is_finite() or not 0 <= price <= HIGHEST_PRICE:
        raise Refused(f"A price is from 0 to {HIGHEST_PRICE:,}.", field="per_gpu_hour")
    if (stored := round(price, Price.DECIMALS)) != price:
        raise Refused(f"A price has at most {Price.DECIMALS} decimals.", field="per_gpu_hour")
    return abs(stored)  # or -0 would keep its sign
