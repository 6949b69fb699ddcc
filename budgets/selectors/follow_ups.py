"""What a top-up, an extension or a renewal of an allocation would usually ask for."""

from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from gpuportal.core.clock import to_seconds
from gpuportal.core.durations import HOUR

from .balances import balance_of
from .models import Allocation, Request
from .periods import Period
from .projections import projection
from .weights import own_weight

EXTENSION_DAYS = 14
# With no sign of running out, a top-up is suggested at this part of the weight.
TOP_UP_FRACTION = 0.25


@dataclass(frozen=True)
class Suggestion:
    period: Period
    gpu_hours: float
    purpose: str


def suggest(kind: str, allocation: Allocation) -> Suggestion:
    weight = own_weight([allocation]).at(to_seconds(allocation.ends_at) - 1)
    next_day = max(allocation.period.last_day + timedelta(days=1), timezone.localdate())
    if kind == Request.Kind.TOP_UP:
        period = allocation.period.from_today()
        gpu_seconds = projection(balance_of(allocation)).lacking or TOP_UP_FRACTION * weight * period.seconds
    else:
        extension = Period(next_day, next_day + timedelta(days=EXTENSION_DAYS - 1))
        period = extension if kind == Request.Kind.EXTENSION else allocation.period.repeated_from(next_day)
        gpu_seconds = weight * period.seconds
    last_request = allocation.requests.order_by("id").last()
    return Suggestion(period, round(gpu_seconds / HOUR, 2), last_request.purpose if last_request else "")
