"""How many GPUs each account has lately used, and asked for in vain."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet

from budgets.models import FundedInterval, Pool, ids_in
from budgets.selectors.usage import overlaps, use_between
from gpuportal.core.clock import seconds_between
from scheduling.models import Demand

WEEK = timedelta(days=7)
WINDOWS = (WEEK, 2 * WEEK)


@dataclass(frozen=True)
class Appetite:
    """Means over one window, in GPUs, in and below an account."""

    used: float
    # Funded jobs that waited, or ran as spare for lack of hours.
    waiting: float
    booked: float

    def wanted(self, usual_weight: float) -> float:
        """A queue counts as its use again at most, or as a usual weight. So stuffing one gains little."""
        return self.used + min(self.waiting, max(self.used, usual_weight))


class Appetites:
    """Of a whole pool, in four queries."""

    def __init__(self, pool: Pool, now: datetime) -> None:
        paid = FundedInterval.objects.filter(allocation__pool=pool)
        self._used = _by_account(paid.filter(booking=None), now)
        # Apart from use, since bookings ahead are already paid.
        self._booked = _by_account(paid.exclude(booking=None), now)
        self.booked_ahead: Counter[int] = Counter()
        for each in paid.exclude(booking=None).filter(ends_at__gt=now):
            gpu_seconds = each.gpus * seconds_between(max(each.starts_at, now), each.ends_at or now)
            self.booked_ahead.update(dict.fromkeys(ids_in(each.lineage), gpu_seconds))
        self._asked = _by_account(Demand.objects.filter(pool=pool), now)

    def of(self, account_id: int) -> list[Appetite]:
        """One for each of `WINDOWS`."""
        found = []
        for at, window in enumerate(WINDOWS):
            used, booked, asked = (each[at][account_id] for each in (self._used, self._booked, self._asked))
            seconds = window.total_seconds()
            found.append(Appetite(used / seconds, max(0, asked - used - booked) / seconds, booked / seconds))
        return found


def _by_account(stretches: QuerySet[Any], now: datetime) -> list[Counter[int]]:
    """GPU-seconds, for each window."""
    sums = {f"in_{window.days}_days": use_between(now - window, now) for window in WINDOWS}
    totals: list[Counter[int]] = [Counter() for _ in WINDOWS]
    recent = stretches.filter(overlaps(now - max(WINDOWS), now))
    for lineage, *amounts in recent.values_list("lineage").annotate(**sums):
        for total, amount in zip(totals, amounts, strict=True):
            total.update(dict.fromkeys(ids_in(lineage), int(amount)))
    return totals
