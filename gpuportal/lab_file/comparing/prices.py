"""The lab's currency, and each described pool's prices. It comes after the pools, since one may be new."""

from datetime import date
from decimal import Decimal
from functools import partial

from budgets.models import Pool, Price
from budgets.money.amounts import as_price
from budgets.money.price_book import PriceBook
from budgets.services import prices
from gpuportal.core.errors import Refused
from gpuportal.core.models import User
from gpuportal.lab_file.changes import Section

from .comparison import Comparison, shown


def compare_prices(comparison: Comparison) -> None:
    lab, book = comparison.lab, PriceBook()
    with comparison.about("the lab", ""):
        if lab.currency and (currency := prices.checked_currency(lab.currency)) != book.currency:
            comparison.change(
                Section.PRICES,
                "currency",
                f"{shown(book.currency)} → {currency}",
                lambda actor: prices.set_currency(actor=actor, currency=currency),
            )
    for wanted in lab.pools:
        if wanted.prices is not None and (pool := comparison.pools.get(wanted.name.casefold())):
            with comparison.about(f"pool {wanted.name}", wanted.place):
                if wanted.prices and not (lab.currency or book.currency):
                    raise Refused("Its prices need a line such as `currency: EUR` at the top of the file.")
                _compare(comparison, book, pool, dict(wanted.prices))


def _compare(comparison: Comparison, book: PriceBook, pool: Pool, wanted: dict[date, Decimal]) -> None:
    stored = {price.first_day: price for price in book.prices.get(pool.pk, [])}

    def subject(day: date) -> str:
        return f"{pool} from {day}" + (" (corrects a closed month)" if book.is_closed(day) else "")

    def words(price: Decimal) -> str:
        return str(as_price(price, book.currency))

    for day in sorted(wanted):
        new = prices.checked_price(wanted[day])
        make = partial(_set_price, pool, day, new)
        if day not in stored:
            comparison.add(Section.PRICES, subject(day), f"{words(new)} a GPU-hour", make)
        elif (old := stored[day].per_gpu_hour) != new:
            comparison.change(Section.PRICES, subject(day), f"{words(old)} → {words(new)} a GPU-hour", make)
    for day in sorted(stored.keys() - wanted.keys()):
        detail = f"{words(stored[day].per_gpu_hour)} a GPU-hour"
        comparison.left_out(Section.PRICES, subject(day), detail, partial(_remove_price, stored[day]))


def _set_price(pool: Pool, first_day: date, per_gpu_hour: Decimal, actor: User) -> None:
    prices.set_price(actor=actor, pool=pool, per_gpu_hour=per_gpu_hour, first_day=first_day)


def _remove_price(price: Price, actor: User) -> None:
    prices.remove_price(actor=actor, price=price)
