"""Sums of things that hold for a while, such as rates and runs, as step functions of time."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple


class Span(NamedTuple):
    """`level` GPUs from `start` up to `end`, in Unix seconds."""

    start: int
    end: int
    level: float


class Timeline:
    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self.spans = [span for span in spans if span.start < span.end]
        changes: dict[int, float] = defaultdict(float)
        for span in self.spans:
            changes[span.start] += span.level
            changes[span.end] -= span.level
        self.times = sorted(changes)
        # Rounding makes a rate and the cut that cancels it add up to exactly nothing.
        self._levels = [round(level, 9) for level in accumulate(changes[time] for time in self.times)]

    def __add__(self, other: "Timeline") -> "Timeline":
        return Timeline([*self.spans, *other.spans])

    def __sub__(self, other: "Timeline") -> "Timeline":
        return Timeline([*self.spans, *(span._replace(level=-span.level) for span in other.spans)])

    def at(self, time: int) -> float:
        index = bisect_right(self.times, time)
        return self._levels[index - 1] if index else 0.0

    def steps(self, start: int, end: int) -> Iterator[Span]:
        """The stretches of one level that make up the time from `start` to `end`."""
        changes = self.times[bisect_right(self.times, start) : bisect_right(self.times, end - 1)]
        for step_start, step_end in pairwise([start, *changes, end] if start < end else []):
            yield Span(step_start, step_end, self.at(step_start))

    def area(self, start: int, end: int) -> float:
        """The GPU-seconds between `start` and `end`."""
        return sum(step.level * (step.end - step.start) for step in self.steps(start, end))

    def total_area(self) -> float:
        return sum(span.level * (span.end - span.start) for span in self.spans)

    def lowest(self, start: int, end: int) -> Span:
        """The first step at the lowest level."""
        return min(self.steps(start, end), key=lambda step: step.level, default=Span(start, end, 0.0))
