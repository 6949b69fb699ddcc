"""What a job or a booking has been charged in all."""

from dataclasses import dataclass

from django.db.models import QuerySet

from budgets.models import FundedInterval
from gpuportal.core import clock

from .amounts import Money
from .price_book import PriceBook


@dataclass(frozen=True)
class Charge:
    gpu_seconds: int
    cost: Money | None


def charge_of(intervals: QuerySet[FundedInterval]) -> Charge:
    """Less refunds, and up to now for one that is open. The cost is rounded once."""
    now = clock.now()
    rows = intervals.values_list("allocation__pool", "starts_at", "ends_at", "gpus")
    held = [(pool_id, start, max(start, end or now), gpus) for pool_id, start, end, gpus in rows]
    gpu_seconds = sum(gpus * clock.seconds_between(start, end) for _, start, end, gpus in held)
    return Charge(gpu_seconds, PriceBook().cost_of(held))
