"""Budgets run over whole days."""

from datetime import date, datetime, timedelta
from typing import Self

from gpuportal.core.days import DayRange

from . import midnights


class Period(DayRange):
    """A range of budget days, whose bounds stay fixed if the portal's time zone changes."""

    @staticmethod
    def start_of(day: date) -> datetime:
        return midnights.start_of(day)

    @classmethod
    def covering(cls, starts_at: datetime, ends_at: datetime) -> Self:
        last_moment = max(starts_at, ends_at - timedelta(seconds=1))
        return cls(midnights.day_at(starts_at), midnights.day_at(last_moment))

    @classmethod
    def of_months(cls, first_day: date, months: int) -> Self:
        """A period of `months` months. From a day that the last month lacks, it runs over into the next."""
        year, month = divmod(first_day.year * 12 + first_day.month - 1 + months, 12)
        return cls(first_day, date(year, month + 1, 1) + timedelta(days=first_day.day - 2))

    @property
    def is_over(self) -> bool:
        return self.last_day < midnights.today()

    @property
    def ends_in_another_zone(self) -> bool:
        return self.ends_at != DayRange(self.first_day, self.last_day).ends_at

    def from_today(self) -> "Period":
        """This period without the days that have passed. If it is over, just its last day."""
        return Period(min(max(self.first_day, midnights.today()), self.last_day), self.last_day)

    def repeated_from(self, day: date) -> "Period":
        """A period of the same length from `day`: in months if this is whole months and `day` is a 1st."""
        after = self.last_day + timedelta(days=1)
        if self.first_day.day == after.day == day.day == 1:
            months = 12 * (after.year - self.first_day.year) + after.month - self.first_day.month
            return Period.of_months(day, months)
        return Period(day, day + timedelta(days=self.days - 1))

    def lies_within(self, other: "Period") -> bool:
        return other.first_day <= self.first_day and self.last_day <= other.last_day

    def weight_of(self, gpu_seconds: int) -> float:
        return gpu_seconds / self.seconds
