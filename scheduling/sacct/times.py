"""Times and time limits as sacct writes them, and as a spreadsheet writes them again."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

from dateutil import parser

from gpuportal.tables import Row, quoted

NOT_YET = ("", "unknown", "none")
YEARS = range(2000, 2200)
_YEAR_LAST = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}\D")
_WHOLE_TIME = re.compile(r"(?:\d{4}|\w+[/.-]\w+[/.-]\d\d).*\d:\d\d|\d:\d\d.* \d{4}")
_LIMIT = re.compile(r"(?:(\d{1,5})-)?(?:(\d{1,5}):)?(\d\d?):(\d\d)")


class Calendar:
    """Reads one file's times. Whether day or month comes first is settled by all of them together."""

    def __init__(self, texts: Iterable[str], zone: tzinfo) -> None:
        self._zone = zone
        dates = {match.groups() for text in texts if (match := _YEAR_LAST.match(text))}
        day_first = any(int(first) > 12 or mark == "." for first, mark, _ in dates)
        month_first = any(int(second) > 12 for _, _, second in dates)
        self._day_first = None if day_first == month_first else day_first

    def moment(self, row: Row, column: str, *, after: datetime | None = None) -> datetime | None:
        """`after` decides a time in the hour that repeats when the clocks go back."""
        if row.cells.get(column, "").casefold() in NOT_YET:
            return None
        written = self._parse(row, column)
        local = written if written.tzinfo else written.replace(tzinfo=self._zone)
        if after and local.astimezone(UTC) < after:
            local = local.replace(fold=1)
        return local.astimezone(UTC).replace(microsecond=0)

    def _parse(self, row: Row, column: str) -> datetime:
        text = row.text(column)
        is_year_last = _YEAR_LAST.match(text)
        if is_year_last and self._day_first is None:
            raise row.error(
                f"{column} is {quoted(text)}, and the file does not show whether day or month comes first. "
                "Write times as sacct does: 2025-09-01T14:30:00."
            )
        with suppress(ValueError, ArithmeticError):
            moment = _any_spelling(text, day_first=bool(is_year_last and self._day_first))
            moment.utcoffset()  # raises for one of a day or more
            if moment.year in YEARS:
                return moment
        raise row.error(f"{column} must be a date and time such as 2025-09-01T14:30:00, not {quoted(text)}.")


def _any_spelling(text: str, *, day_first: bool) -> datetime:
    if re.fullmatch(r"\d{9,10}", text):
        return datetime.fromtimestamp(int(text), UTC)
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


def time_limit_s(row: Row) -> int | None:
    """None where the file has none, or says UNLIMITED or Partition_Limit."""
    for column in ("timelimitraw", "timelimit"):
        text = row.cells.get(column, "")
        if not text[:1].isdecimal():
            continue
        if column == "timelimitraw":
            return 60 * row.whole_number(column, least=0, most=2**32) or None
        if not (match := _LIMIT.fullmatch(text)):
            raise row.error(f"timelimit must be written like 1-12:00:00, not {quoted(text)}.")
        days, hours, minutes, seconds = map(int, match.groups(default="0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds or None
    return None
