"""Durations as people write them: 90s, 15m, 1h30m, 1.5 hours."""

import re
from decimal import Decimal

HOUR = 3600
DAY = 24 * HOUR
LONGEST_S = 366 * DAY
LONGEST_TEXT = 40

_UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], HOUR),
    **dict.fromkeys(["d", "day", "days"], DAY),
}
_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?|\.[0-9]+) *([a-z]+) *")


def parse_duration(text: str) -> int:
    """Return whole seconds. A bare number is refused: 30 means minutes to Slurm and seconds to sleep."""
    text = text.strip().lower()
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"A duration has at most {LONGEST_TEXT} characters.")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        raise ValueError(f"Add a unit, such as {text}s, {text}m or {text}h.")
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(unit not in _UNITS for _, unit in parts):
        raise ValueError("Write a duration with units, such as 90s, 15m or 1h30m.")
    seconds = round(sum(Decimal(number) * _UNITS[unit] for number, unit in parts))
    if seconds > LONGEST_S:
        raise ValueError(f"A duration is at most {format_duration(LONGEST_S)}.")
    return seconds


def format_duration(seconds: int, *, most_units: int = 4) -> str:
    """Write seconds so that `parse_duration` reads them back, or more roughly with fewer units."""
    parts: list[tuple[int, str]] = []
    for unit in "dhms":
        count, seconds = divmod(seconds, _UNITS[unit])
        if count or parts:
            parts.append((count, unit))
    return " ".join(f"{count}{unit}" for count, unit in parts[:most_units] if count) or "0s"
