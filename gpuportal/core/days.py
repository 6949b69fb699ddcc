"""A range of whole days."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

from django.utils import formats

from . import clock


@dataclass(frozen=True)
class DayRange:
    """Its days begin at midnight in the portal's time zone."""

    first_day: date
    last_day: date

    def __str__(self) -> str:
        first_format = "j M" if self.first_day.year == self.last_day.year else "j M Y"
        return f"{formats.date_format(self.first_day, first_format)} to {formats.date_format(self.last_day)}"

    @staticmethod
    def start_of(day: date) -> datetime:
        return clock.start_of(day)

    @property
    def starts_at(self) -> datetime:
        return self.start_of(self.first_day)

    @property
    def ends_at(self) -> datetime:
        return self.start_of(self.last_day + timedelta(days=1))

    @property
    def days(self) -> int:
        return (self.last_day - self.first_day).days + 1

    @property
    def seconds(self) -> int:
        """Real seconds: a change of daylight saving time makes a day shorter or longer."""
        return clock.seconds_between(self.starts_at, self.ends_at)
