"""Every pool's prices, and what GPU time costs at them."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from budgets.models import ClosedMonth, LabCurrency, Price, Request
from gpuportal.core import clock
from gpuportal.core.days import DayRange

from .amounts import Money, priced
from .months import Calendar, month_after, months_from

FOR_EVER = 2**62
# In which pool, from when, until when, and how many GPUs.
Held = tuple[int, datetime, datetime, int]


class _PricedSpan(NamedTuple):
    start: int
    end: int
    per_gpu_hour: Decimal
    currency: str


class PriceBook:
    """Reads what it needs once. In a lab without prices, any number of costs take one query."""

    def __init__(self) -> None:
        self._spans: dict[int, list[_PricedSpan]] = {}

    @cached_property
    def prices(self) -> dict[int, list[Price]]:
        """By pool id, oldest first."""
        by_pool = defaultdict(list)
        for price in Price.objects.order_by("first_day"):
            by_pool[price.pool_id].append(price)
        return dict(by_pool)

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar(list(ClosedMonth.objects.defer("account_names").order_by("month")))

    @cached_property
    def currency(self) -> str:
        return LabCurrency.objects.values_list("code", flat=True).first() or ""

    @property
    def is_in_use(self) -> bool:
        """Whether money shows at all. Closed statements stay to be read, even if every price is removed."""
        return bool(self.prices or self.calendar.closed)

    @property
    def first_priced_month(self) -> date | None:
        return min((prices[0].first_day.replace(day=1) for prices in self.prices.values()), default=None)

    @property
    def first_open_month(self) -> date | None:
        last = self.calendar.last_closed
        return month_after(last.month) if last else self.first_priced_month

    def open_months(self) -> list[date]:
        """Those that have begun, oldest first."""
        first = self.first_open_month
        return list(months_from(first, before=self.calendar.today() + timedelta(days=1))) if first else []

    def months(self) -> list[date]:
        """All that have a statement, oldest first."""
        return [*self.calendar.closed, *self.open_months()]

    def is_closed(self, day: date) -> bool:
        return self.calendar.fixed_by(day) is not None

    def currency_on(self, day: date) -> str:
        fixed = self.calendar.fixed_by(day)
        return fixed.currency if fixed else self.currency

    def price_on(self, pool_id: int, day: date) -> Decimal | None:
        earlier = (price for price in reversed(self.prices.get(pool_id, [])) if price.first_day <= day)
        return next((price.per_gpu_hour for price in earlier), None)

    def cost_of(self, held: Iterable[Held]) -> Money | None:
        """None if none of that time has a price, or if the lab's currency changed during it."""
        spans = (
            (pool_id, clock.to_seconds(start), clock.to_seconds(end), gpus)
            for pool_id, start, end, gpus in held
        )
        return self._cost(spans, divided_by=1)

    def cost_over(self, pool_id: int, period: DayRange, gpu_seconds: int) -> Money | None:
        """Of hours that are used evenly over a period."""
        if pool_id not in self.prices:
            return None
        start, end = map(self.calendar.start_of, (period.first_day, period.last_day + timedelta(days=1)))
        return self._cost([(pool_id, start, end, gpu_seconds)], divided_by=max(1, end - start))

    def cost_of_request(self, request: Request) -> Money | None:
        if request.gpus and request.starts_at and request.ends_at:  # a booking, whose times are known
            return self.cost_of([(request.pool_id, request.starts_at, request.ends_at, request.gpus)])
        return self.cost_over(request.pool_id, request.period, request.gpu_seconds)

    def _cost(self, held: Iterable[tuple[int, int, int, int]], *, divided_by: int) -> Money | None:
        use = defaultdict(list)
        for pool_id, start, end, gpus in held:
            for span in self._spans_of(pool_id):
                if (seconds := min(end, span.end) - max(start, span.start)) > 0:
                    use[span.currency].append((gpus * seconds, span.per_gpu_hour))
        if len(use) != 1:
            return None
        currency, parts = use.popitem()
        return priced(parts, currency, divided_by=divided_by)

    def _spans_of(self, pool_id: int) -> list[_PricedSpan]:
        if pool_id not in self._spans and pool_id in self.prices:
            new_currency = {
                month_after(month)
                for month, closed in self.calendar.closed.items()
                if closed.currency != self.currency_on(month_after(month))
            }
            days = sorted({price.first_day for price in self.prices[pool_id]} | new_currency)
            bounds = pairwise([*map(self.calendar.start_of, days), FOR_EVER])
            self._spans[pool_id] = [
                _PricedSpan(start, end, price, self.currency_on(day))
                for day, (start, end) in zip(days, bounds, strict=True)
                if (price := self.price_on(pool_id, day)) is not None
            ]
        return self._spans.get(pool_id, [])
