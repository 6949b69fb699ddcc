"""Budgets run over whole days in the portal's time zone."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Self

from django.utils import formats, timezone

from gpuportal.core import clock


@dataclass(frozen=True)
class Period:
    first_day: date
    last_day: date

    @classmethod
    def covering(cls, starts_at: datetime, ends_at: datetime) -> Self:
        last_moment = max(starts_at, ends_at - timedelta(seconds=1))
        return cls(timezone.localdate(starts_at), timezone.localdate(last_moment))

    @classmethod
    def of_months(cls, first_day: date, months: int) -> Self:
        """The 31st has no match in a shorter month, and runs over into the next."""
        year, month = divmod(first_day.year * 12 + first_day.month - 1 + months, 12)
        return cls(first_day, date(year, month + 1, 1) + timedelta(days=first_day.day - 2))

    def __str__(self) -> str:
        first_format = "j M" if self.first_day.year == self.last_day.year else "j M Y"
        return f"{formats.date_format(self.first_day, first_format)} to {formats.date_format(self.last_day)}"

    @property
    def starts_at(self) -> datetime:
        return clock.start_of(self.first_day)

    @property
    def ends_at(self) -> datetime:
        return clock.start_of(self.last_day + timedelta(days=1))

    @property
    def days(self) -> int:
        return (self.last_day - self.first_day).days + 1

    @property
    def seconds(self) -> int:
        """Real seconds: a change of daylight saving time makes a day shorter or longer."""
        return clock.seconds_between(self.starts_at, self.ends_at)

    @property
    def is_over(self) -> bool:
        return self.last_day < timezone.localdate()

    def from_today(self) -> "Period":
        """Without the days that have passed, but with at least its last."""
        return Period(min(max(self.first_day, timezone.localdate()), self.last_day), self.last_day)

    def repeated_from(self, day: date) -> "Period":
        """As long as this one: in months, if it is whole months and `day` begins one."""
        after = self.last_day + timedelta(days=1)
        if self.first_day.day == after.day == day.day == 1:
            months = 12 * (after.year - self.first_day.year) + after.month - self.first_day.month
            return Period.of_months(day, months)
        return Period(day, day + timedelta(days=self.days - 1))

    def lies_within(self, other: "Period") -> bool:
        return other.first_day <= self.first_day and self.last_day <= other.last_day

    def weight_of(self, gpu_seconds: int) -> float:
        return gpu_seconds / self.seconds
