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

    def lies_within(self, other: "Period") -> bool:
        return other.first_day <= self.first_day and self.last_day <= other.last_day

    def weight_of(self, gpu_seconds: int) -> float:
        return gpu_seconds / self.seconds
