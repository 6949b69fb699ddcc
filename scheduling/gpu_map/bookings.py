"""Which nodes have GPUs that are kept for bookings. Only the present is on record."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from budgets.models import Booking, Pool
from gpuportal.core import clock
from scheduling.bookings.prospects import AHEAD
from scheduling.models import BookedNodes

from .moments import Moment


class Kept(NamedTuple):
    """A booking's part of one node. It is a number of GPUs, and not any in particular."""

    booking: Booking
    gpus: int

    @property
    def is_near(self) -> bool:
        return self.booking.starts_at <= clock.now() + AHEAD


def kept_by_node(pool_ids: Collection[int], now: datetime) -> dict[int, list[Kept]]:
    """For bookings that are not over, the soonest first."""
    stored = BookedNodes.objects.filter(booking__in=Booking.objects.not_over(now).filter(pool__in=pool_ids))
    kept = defaultdict(list)
    for each in stored.select_related("booking__project").order_by("booking__starts_at", "booking"):
        for node_id, gpus in each.placement:
            kept[node_id].append(Kept(each.booking, gpus))
    return kept


def bookings_on_map(pool: Pool, moment: Moment) -> list[Booking]:
    """Those under way at the moment, and at present those that start soon too."""
    last_start = moment.at + AHEAD if moment.is_now else moment.at
    bookings = Booking.objects.not_over(moment.at).filter(pool=pool, starts_at__lte=last_start)
    return list(bookings.select_related("project").order_by("starts_at", "id"))
