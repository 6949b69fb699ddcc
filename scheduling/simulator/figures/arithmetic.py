"""GPUs over time, percentages and percentiles."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from math import inf
from typing import NamedTuple


class Span(NamedTuple):
    start_s: int
    end_s: int
    gpus: float


class Steps:
    """How many GPUs some spans add up to at each moment, or `cap` if that is less."""

    def __init__(self, spans: Iterable[Span], cap: float = inf) -> None:
        self._spans = list(spans)
        changes: defaultdict[int, float] = defaultdict(float, {0: 0})
        for start, end, gpus in self._spans:
            changes[start] += gpus
            changes[end] -= gpus

        self._times = sorted(changes)
        self._heights: list[float] = []
        self._totals: list[float] = []
        previous, height, total = 0, 0.0, 0.0
        for time in self._times:
            total += min(height, cap) * (time - previous)
            previous, height = time, height + changes[time]
            self._heights.append(min(height, cap))
            self._totals.append(total)

    def capped(self, cap: float) -> "Steps":
        return Steps(self._spans, cap)

    @property
    def peak(self) -> float:
        return max(self._heights)

    def at(self, time: int) -> float:
        return self._heights[self._step_at(time)]

    def total(self, start: int, end: int) -> float:
        """The GPU-seconds between two times."""
        return self._total_before(end) - self._total_before(max(start, 0))

    def stretches_up_to(self, height: float, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Each stretch between two times in which the GPUs are no more than `height`."""
        since = None
        for time in [start, *(time for time in self._times if start < time < end), end]:
            is_low = time < end and self.at(time) <= height
            if is_low and since is None:
                since = time
            elif not is_low and since is not None:
                yield since, time
                since = None

    def _total_before(self, time: int) -> float:
        step = self._step_at(time)
        return self._totals[step] + self._heights[step] * (time - self._times[step])

    def _step_at(self, time: int) -> int:
        return bisect_right(self._times, time) - 1


def percent(part: float, whole: float) -> float | None:
    return rounded(100 * part / whole) if whole else None


def rounded(percentage: float | None) -> float | None:
    return None if percentage is None else round(percentage, 2)


def percentile(values: Collection[int], rank: int) -> int | None:
    """The least value that more than `rank` percent of the values do not exceed."""
    return sorted(values)[len(values) * rank // 100] if values else None
