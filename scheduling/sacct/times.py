"""Times and lengths of time as sacct writes them, and as a spreadsheet writes them again."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import cached_property

from dateutil import parser

from gpuportal.core.lib.tables import Row, quoted

from .layouts.columns import unreadable

NOT_YET = ("", "unknown", "none")
YEARS = range(2000, 2200)
_YEAR_LAST = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}\D")
_WHOLE_TIME = re.compile(r"(?:\d{4}|\w+[/.-]\w+[/.-]\d\d).*\d:\d\d|\d:\d\d.* \d{4}")
_LENGTH = re.compile(r"(?:(\d{1,5})-)?(?:(\d{1,5}):)?(\d\d?):(\d\d)")
_WHOLE_NUMBER = re.compile(r"(\d{1,10})(?:[.,]0{1,2})?")


class Calendar:
    """Reads one file's times. Whether day or month comes first is settled by all of them together."""

    def __init__(self, all_times: Callable[[], Iterable[str]], zone: tzinfo) -> None:
        self._all_times, self._zone = all_times, zone
        self.has_used_zone = False

    def moments(self, row: Row, column: str) -> list[datetime]:
        """What the cell can mean: nothing if it is unknown, and two times in the hour that repeats."""
        if row.cells.get(column, "").casefold() in NOT_YET:
            return []
        written = self._parse(row, column).replace(microsecond=0)
        if written.tzinfo:
            return [written.astimezone(UTC)]
        self.has_used_zone = True
        first, second = (written.replace(tzinfo=self._zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        return [first, second] if first < second else [first]

    @cached_property
    def _day_first(self) -> bool | None:
        """Reads the whole file, which only a date with its year last calls for."""
        dates = {match.groups() for text in self._all_times() if (match := _YEAR_LAST.match(text))}
        day_first = any(int(first) > 12 or mark == "." for first, mark, _ in dates)
        month_first = any(int(second) > 12 for _, _, second in dates)
        return None if day_first == month_first else day_first

    def _parse(self, row: Row, column: str) -> datetime:
        text = row.text(column)
        is_year_last = _YEAR_LAST.match(text)
        if is_year_last and self._day_first is None:
            cause = (
                f"{column} is {quoted(text)}, and the file does not show whether day or month comes first."
            )
            raise unreadable(row.file, cause, row.line)
        with suppress(ValueError, ArithmeticError):
            moment = _any_spelling(text, day_first=bool(is_year_last and self._day_first))
            moment.utcoffset()  # raises for one of a day or more
            if moment.year in YEARS:
                return moment
        cause = f"{column} must be a date and time such as 2025-09-01T14:30:00, not {quoted(text)}."
        raise unreadable(row.file, cause, row.line)


def _any_spelling(text: str, *, day_first: bool) -> datetime:
    if seconds := _WHOLE_NUMBER.fullmatch(text):
        return datetime.fromtimestamp(int(seconds[1]), UTC)
    if re.fullmatch(r"\d{14}", text):
        return datetime.fromisoformat(f"{text[:8]}T{text[8:]}")
    if not _WHOLE_TIME.search(text):
        raise ValueError(text)  # the parsers would make up the missing parts
    with suppress(ValueError):
        return datetime.fromisoformat(text)  # a hundred times as fast
    return parser.parse(text, dayfirst=day_first, tzinfos=_zone_of)


def _zone_of(name: str | None, offset_s: int | None) -> int | None:
    """A name such as CST stands for several zones, and dateutil would drop it with only a warning."""
    if name and offset_s is None:
        raise ValueError(name)
    return offset_s


def length_s(row: Row, column: str, *, raw_unit_s: int = 1) -> int | None:
    """From a column such as Elapsed, or its twin ElapsedRaw. None if neither has a whole length in it."""
    if raw := _WHOLE_NUMBER.fullmatch(row.cells.get(f"{column}raw", "")):
        return int(raw[1]) * raw_unit_s
    if not (match := _LENGTH.fullmatch(row.cells.get(column, ""))):
        return None
    days, hours, minutes, seconds = map(int, match.groups(default="0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
