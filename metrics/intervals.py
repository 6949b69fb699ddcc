"""Sums over rows that each held some GPUs for a while. The database adds them up, however many they are."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from django.db.models import BigIntegerField, Expression, F, Max, Min, QuerySet, Sum, Value
from django.db.models.functions import Coalesce, Greatest

from gpuportal.core import clock
from gpuportal.core.database import Seconds
from gpuportal.core.lib.durations import DAY, HOUR

MOST_POINTS = 240
STEPS_S = [1, 5, 15, 60, 300, 900, HOUR, 2 * HOUR, 6 * HOUR, DAY, 7 * DAY]


class Grid:
    """Round times, so that a plot's steps stay where they are from one refresh to the next."""

    def __init__(self, start: int, end: int) -> None:
        self.step = step = next(
            (each for each in STEPS_S if (end - start) / each <= MOST_POINTS), STEPS_S[-1]
        )
        self.times = [start, *range(start - start % step + step, end, step), end] if start < end else []

    def means(self, gpu_seconds: list[int]) -> list[float]:
        steps = zip(gpu_seconds, pairwise(self.times), strict=True)
        return [round(amount / (end - start), 3) for amount, (start, end) in steps]

    def zeros(self) -> list[int]:
        return [0 for _ in pairwise(self.times)]


@dataclass(frozen=True)
class Stretches:
    """Rows, and the names of their fields. One that has not ended goes on until now."""

    rows: QuerySet[Any]
    start: str = "starts_at"
    end: str = "ends_at"
    gpus: str = "gpus"

    def first_second(self) -> int | None:
        return self._lasting().aggregate(at=Min(Seconds(self.start)))["at"]

    def last_second(self) -> int | None:
        return self._lasting().aggregate(at=Max(self._end()))["at"]

    def gpu_seconds(self, grid: Grid) -> list[int]:
        """In each step."""
        return self.gpu_seconds_by(Value(""), grid)[""]

    def gpu_seconds_by(self, key: F | Expression, grid: Grid) -> dict[str, list[int]]:
        """A start counts from its moment to the end of the grid, and an end takes as much away."""
        by_key: dict[str, list[int]] = defaultdict(grid.zeros)
        if not grid.times:
            return by_key
        changes: dict[str, list[int]] = defaultdict(grid.zeros)
        first, last = grid.times[0], grid.times[-1]
        for sign, moment in ((1, Seconds(self.start)), (-1, self._end())):
            inside = self._lasting().alias(at=Greatest(moment, Value(first), output_field=BigIntegerField()))
            by_step = inside.filter(at__lt=last).values_list(key, F("at") / grid.step - first // grid.step)
            for name, step, gpus, weighted in by_step.annotate(
                level=Sum(self.gpus), weighted=Sum(F(self.gpus) * F("at"), output_field=BigIntegerField())
            ):
                by_key[name][step] += sign * (gpus * grid.times[step + 1] - int(weighted))
                changes[name][step] += sign * gpus
        for name, amounts in by_key.items():
            held = 0
            for step, (start, end) in enumerate(pairwise(grid.times)):
                amounts[step] += held * (end - start)
                held += changes[name][step]
        return by_key

    def _end(self) -> Expression:
        return Coalesce(
            Seconds(self.end), Value(clock.to_seconds(clock.now())), output_field=BigIntegerField()
        )

    def _lasting(self) -> QuerySet[Any]:
        return self.rows.alias(length=self._end() - Seconds(self.start)).filter(length__gt=0)
