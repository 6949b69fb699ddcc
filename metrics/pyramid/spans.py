"""Cutting stretches of time to a report's bounds, and walking through several timelines together."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from budgets.accounting.periods import Period
from budgets.accounting.timeline import Span, Timeline
from gpuportal.core import clock
from gpuportal.core.clock import to_seconds


@dataclass(frozen=True)
class Window:
    """The part of a period that has passed, in Unix seconds."""

    period: Period
    start: int
    end: int

    @classmethod
    def of(cls, period: Period) -> "Window":
        start = to_seconds(period.starts_at)
        return cls(period, start, max(start, to_seconds(min(period.ends_at, clock.now()))))

    def cut(self, starts_at: datetime, ends_at: datetime | None, level: float) -> Span:
        """What has not ended goes on to the window's end."""
        span = Span(to_seconds(starts_at), to_seconds(ends_at) if ends_at else self.end, level)
        return within(span, self.start, self.end)

    def steps(self, *lines: Timeline) -> Iterator[tuple[int, list[float]]]:
        """Each stretch over which none of them changes: its length, and their levels."""
        changes = {time for line in lines for time in line.times if self.start < time < self.end}
        for start, end in pairwise(sorted({self.start, *changes, self.end})):
            yield end - start, [line.at(start) for line in lines]


def within(span: Span, start: int, end: int) -> Span:
    """It has no length if it lies outside the bounds."""
    first = max(span.start, start)
    return Span(first, max(first, min(span.end, end)), span.level)


def area(span: Span) -> int:
    """GPU-seconds, of a whole number of GPUs."""
    return int(span.level) * (span.end - span.start)
