"""A job's expected start in words, for pages and the terminal alike. They must not look too exact."""

import math
from collections.abc import Callable

from .durations import DAY, HOUR, format_duration

# Below each limit, a wait is rounded to its step.
STEPS = [(60, 5), (900, 60), (DAY, 300), (math.inf, HOUR)]
# A range that is no wider than one of these is given as one time.
NARROW_S, NARROW_PART = 60, 0.1


def describe_range(earliest_s: int, latest_s: int | None, *, at_once: str) -> str:
    """Completes "It should start …". The latest is a bound, so it is rounded up."""
    earliest = _rounded(earliest_s, round)
    if latest_s is None:
        return f"in {earliest} or later" if earliest_s > 1 else at_once
    if latest_s - max(earliest_s, 0) <= max(NARROW_S, NARROW_PART * earliest_s):
        return f"in about {earliest}" if earliest_s > 1 else at_once
    latest = _rounded(latest_s, math.ceil)
    return f"in {earliest} to {latest}" if earliest_s > 1 else f"within {latest}"


def _rounded(seconds: int, rounding: Callable[[float], int]) -> str:
    step = next(step for limit, step in STEPS if seconds < limit)
    return format_duration(max(rounding(seconds / step), 1) * step, most_units=2)
