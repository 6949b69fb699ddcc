"""What a top-up, an extension or a renewal of an allocation would usually ask for."""

from dataclasses import dataclass
from datetime import timedelta

from budgets.accounting import midnights
from budgets.accounting.periods import Period
from budgets.accounting.weights import own_weight
from budgets.models import Allocation, Request
from gpuportal.core.clock import to_seconds
from gpuportal.core.lib.amounts import rounded_down
from gpuportal.core.lib.durations import HOUR

from .balances import balance_of
from .projections import projection

EXTENSION_DAYS = 14
# With no sign of running out, a top-up is suggested at this part of the weight.
TOP_UP_FRACTION = 0.25


@dataclass(frozen=True)
class Suggestion:
    period: Period
    gpu_hours: float
    purpose: str


def suggest(kind: str, allocation: Allocation) -> Suggestion:
    own = own_weight([allocation])
    # If it has given up all of its weight, the most that it ever had.
    weight = own.at(to_seconds(allocation.ends_at) - 1) or max(map(own.at, own.times), default=0) or 1
    next_day = max(allocation.period.last_day + timedelta(days=1), midnights.today())
    if kind == Request.Kind.TOP_UP:
        period = allocation.period.from_today()
        gpu_seconds = projection(balance_of(allocation)).lacking or TOP_UP_FRACTION * weight * period.seconds
    else:
        extension = Period(next_day, next_day + timedelta(days=EXTENSION_DAYS - 1))
        period = extension if kind == Request.Kind.EXTENSION else allocation.period.repeated_from(next_day)
        gpu_seconds = weight * period.seconds
    gpu_hours = rounded_down(min(gpu_seconds, allocation.pool.gpus * period.seconds) / HOUR)
    last_request = allocation.requests.order_by("id").last()
    return Suggestion(period, gpu_hours, last_request.purpose if last_request else "")
