"""The time of runs that bookings have paid for. It is funded, though no funded interval names the run."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import F, QuerySet
from django.db.models.functions import Coalesce, Greatest, Least

from gpuportal.core import clock
from scheduling.models import BookedRun

PAID = "booking__funded_intervals__"


class BookedTime(NamedTuple):
    run_id: int
    booking_id: int
    gpus: int
    # As on the booking's funded interval.
    allocation_id: int
    lineage: str
    starts_at: datetime
    # While the run goes on, this lies ahead.
    ends_at: datetime


def booked_times(run_ids: Collection[int] | QuerySet[Any]) -> list[BookedTime]:
    """One for each part of a run that one interval of a booking pays for, oldest first."""
    stretches = BookedRun.objects.filter(run__in=run_ids).annotate(
        payer=F(f"{PAID}allocation"),
        lineage=F(f"{PAID}lineage"),
        # An open stretch has yet to follow a start that came late, and the end of its run or its booking.
        since=Greatest("starts_at", "run__started_at", f"{PAID}starts_at"),
        until=Least(
            Coalesce("ends_at", "run__ended_at", "booking__ends_at"), "booking__ends_at", f"{PAID}ends_at"
        ),
    )
    rows = stretches.order_by("since").values_list(
        "run", "booking", "run__job__gpus", "payer", "lineage", "since", "until"
    )
    return [time for time in map(BookedTime._make, rows) if time.starts_at < time.ends_at]


def booked_use(run_ids: Collection[int] | QuerySet[Any]) -> Counter[int]:
    """GPU-seconds so far, by run."""
    now, used = clock.now(), Counter[int]()
    for time in booked_times(run_ids):
        used[time.run_id] += time.gpus * max(0, clock.seconds_between(time.starts_at, min(time.ends_at, now)))
    return used
