"""Amounts of money, and the one place where they are rounded."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Context, Decimal, localcontext

from gpuportal.core.lib.durations import HOUR

# The currencies that ISO 4217 does not divide into hundredths.
_DECIMALS = {
    **dict.fromkeys(["BIF", "CLP", "DJF", "GNF", "ISK", "JPY", "KMF", "KRW"], 0),
    **dict.fromkeys(["PYG", "RWF", "UGX", "VND", "VUV", "XAF", "XOF", "XPF"], 0),
    **dict.fromkeys(["BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"], 3),
}
# Enough digits that no product of seconds and a price is rounded on the way.
_EXACT = Context(prec=60, rounding=ROUND_HALF_UP)


@dataclass(frozen=True)
class Money:
    # In the currency's smallest unit.
    cents: int
    currency: str

    def __str__(self) -> str:
        return f"{self.currency} {self.amount:,}"

    @property
    def amount(self) -> Decimal:
        return Decimal(self.cents).scaleb(-decimals_of(self.currency))


def decimals_of(currency: str) -> int:
    return _DECIMALS.get(currency, 2)


def priced(use: Iterable[tuple[int, Decimal]], currency: str, *, divided_by: int = 1) -> Money:
    """The cost of GPU-seconds, each at its price for a GPU-hour. Half a cent is rounded up."""
    with localcontext(_EXACT):
        exact = sum((gpu_seconds * price for gpu_seconds, price in use), Decimal()) / (HOUR * divided_by)
        return Money(int(exact.scaleb(decimals_of(currency)).to_integral_value()), currency)


def totals_of(amounts: Iterable[Money], currency: str) -> list[Money]:
    """The sum in `currency`, and then in any other. Only a correction from before a change has another."""
    sums = Counter({currency: 0})
    for each in amounts:
        sums[each.currency] += each.cents
    return [Money(cents, code) for code, cents in sums.items()]


def as_gpu_hours(gpu_seconds: int) -> Decimal:
    return (Decimal(gpu_seconds) / HOUR).quantize(Decimal("0.0001"), ROUND_HALF_UP)


def as_price(per_gpu_hour: Decimal, currency: str) -> Decimal:
    """With the currency's own decimals, and more only if they count: 2.50, 0.0125."""
    decimals = max(decimals_of(currency), -int(per_gpu_hour.normalize().as_tuple().exponent))
    return per_gpu_hour.quantize(Decimal(1).scaleb(-decimals))


def format_price(per_gpu_hour: Decimal, currency: str) -> str:
    return f"{currency} {as_price(per_gpu_hour, currency):,}"
