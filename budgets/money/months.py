"""When the days and months of statements begin. A month is given by its first day."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.conf import settings

from budgets.models import ClosedMonth
from gpuportal.core import clock
from gpuportal.core.errors import Refused


def month_after(month: date) -> date:
    return (month + timedelta(days=31)).replace(day=1)


def months_from(first: date, *, before: date) -> Iterator[date]:
    while first < before:
        yield first
        first = month_after(first)


def parse_month(text: str) -> date:
    if not re.fullmatch(r"[12][0-9]{3}-(0[1-9]|1[0-2])", text):
        raise Refused("Write a month as 2027-03.", field="month")
    return date.fromisoformat(f"{text}-01")


class Calendar:
    """Days begin at midnight in the portal's time zone, and those of a closed month in the zone it had.

    So after a change of zone, no second is in two months or in none.
    """

    def __init__(self, closed: Sequence[ClosedMonth]) -> None:
        """`closed` is in order, and has no gaps."""
        self.closed = {each.month: each for each in closed}
        self.first_closed = closed[0] if closed else None
        self.last_closed = closed[-1] if closed else None

    def fixed_by(self, day: date) -> ClosedMonth | None:
        """The closed month whose zone and currency the day has. Days before the first follow that one."""
        if self.first_closed and day < self.first_closed.month:
            return self.first_closed
        return self.closed.get(day.replace(day=1))

    def start_of(self, day: date) -> int:
        """In Unix seconds."""
        fixed = self.fixed_by(day)
        zone = ZoneInfo(fixed.time_zone if fixed else settings.TIME_ZONE)
        midnight = clock.to_seconds(datetime.combine(day, time.min, zone))
        if before := self.closed.get((day.replace(day=1) - timedelta(days=1)).replace(day=1)):
            ended = clock.to_seconds(before.ends_at)
            return ended if day.day == 1 else max(ended, midnight)
        return midnight

    def today(self) -> date:
        now = clock.now()
        day = now.date() + timedelta(days=1)
        while self.start_of(day) > clock.to_seconds(now):
            day -= timedelta(days=1)
        return day
