"""Times as people type and read them, in the portal's time zone: "tue 9am", "9 Mar 18:00", "2027-03-09"."""

import re
from calendar import day_name
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from django.utils import formats, timezone

from . import clock
from .lib.durations import parse_duration

LONGEST_TEXT = 60
SECOND = timedelta(seconds=1)
# A start this far in the past counts as now, since a form takes time to fill in.
JUST_PASSED = timedelta(minutes=15)
EXAMPLES = "Write a time such as tue 9:00, tomorrow 2pm, 9 Mar 18:00 or 2027-03-09 18:00"

_TIME = re.compile(r"(?:^| )(?:at )?(?:(\d\d?)(?::(\d\d))? ?([ap])m|(\d\d?):(\d\d))(?= |$)", re.ASCII)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[+-]\d\d(:?\d\d)?)?", re.ASCII)
_DATES = ["%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]


def parse_start(text: str, earliest: datetime | None = None) -> datetime:
    """What is left out is the next that fits. A day alone means its beginning, and today's date now."""
    now = clock.now()
    if _is_todays_date(text):
        return now
    after = max(now - JUST_PASSED, earliest - SECOND) if earliest else now - JUST_PASSED
    return _parse(text, after=after, whole_day=time.min, hint=f"{EXAMPLES}.")


def parse_end(text: str, starts_at: datetime) -> datetime:
    """What is left out is the first that fits after the start. A day alone means its end. Or a length: 8h."""
    with suppress(ValueError):
        return starts_at.astimezone(UTC) + timedelta(seconds=parse_duration(text.strip().removeprefix("+")))
    after = max(starts_at, clock.now() - JUST_PASSED)
    return _parse(text, after=after, whole_day=None, hint=f"{EXAMPLES}, or a length such as 8h.")


def as_typed(moment: datetime) -> str:
    """Text that is read back as this very moment."""
    local = timezone.localtime(moment)
    text = local.isoformat(" ", "seconds" if local.second else "minutes")
    return text if _happens_twice(local) else re.sub(r"[+-][0-9:]+$", "", text)


def format_day_and_time(moment: datetime) -> str:
    local = timezone.localtime(moment)
    return formats.date_format(local, "D j M Y, H:i") + _zone_if_needed(local)


def format_span(starts_at: datetime, ends_at: datetime) -> str:
    """Such as "Tue 9 Mar 2027, 09:00 to 18:00"."""
    first_day, end = timezone.localdate(starts_at), timezone.localtime(ends_at)
    # So that a whole Tuesday does not seem to take in Wednesday.
    is_midnight = end.time() == time.min and ends_at > starts_at
    last_day = end.date() - timedelta(is_midnight)
    until = "24:00" if is_midnight else f"{end:%H:%M}{_zone_if_needed(end)}"
    if last_day != first_day:
        day = formats.date_format(last_day, "D j M" if last_day.year == first_day.year else "D j M Y")
        until = f"{day}, {until}"
    return f"{format_day_and_time(starts_at)} to {until}"


def _is_todays_date(text: str) -> bool:
    """A weekday alone is not: on a Monday, "mon" is next week's."""
    text, today = " ".join(text.lower().replace(",", " ").split()), timezone.localdate()
    if len(text) <= LONGEST_TEXT and (text == "today" or any(map(str.isdigit, text))):
        with suppress(ValueError):
            return today in _days(text, today)
    return False


def _parse(text: str, *, after: datetime, whole_day: time | None, hint: str) -> datetime:
    text = " ".join(text.replace(",", " ").split())
    if text.lower() == "now":
        return clock.now()
    try:
        if len(text) > LONGEST_TEXT:
            raise ValueError(text)
        candidates = list(_readings(text, timezone.localdate(after), whole_day))
        local = next((each for each in candidates if each.timestamp() > after.timestamp()), candidates[-1])
        moment = local.astimezone(UTC).replace(microsecond=0)
        if not 2000 <= moment.year < 3000:
            raise ValueError(text)
    except (ValueError, OverflowError):
        raise ValueError(hint) from None
    # A day is there even if the clocks change at its midnight.
    if ":" in text or _TIME.search(text.lower()):
        _require_one_meaning(local)
    return moment


def _readings(text: str, first_day: date, whole_day: time | None) -> Iterator[datetime]:
    """All that the text may mean, soonest first. With no `whole_day`, a day alone means its end."""
    zone = timezone.get_default_timezone()
    if _ISO.fullmatch(text.upper()):
        moment = datetime.fromisoformat(re.sub(r" (?=[Z+-])", "", text.upper()))
        yield moment if moment.tzinfo else moment.replace(tzinfo=zone)
        return
    text, time_of_day, days_on = text.lower(), whole_day or time.min, 0 if whole_day else 1
    if found := _TIME.search(text):
        text = f"{text[: found.start()]}{text[found.end() :]}".strip()
        time_of_day, days_on = _time_of_day(found)
    elif not text:
        raise ValueError(text)
    for day in _days(text, first_day):
        yield datetime.combine(day + timedelta(days_on), time_of_day, zone)


def _time_of_day(found: re.Match[str]) -> tuple[time, int]:
    """With the days to add, since 24:00 is the next day's midnight."""
    hour, minute = int(found[1] or found[4]), int(found[2] or found[5] or 0)
    if found[3]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + 12 * (found[3] == "p")
    return (time.min, 1) if (hour, minute) == (24, 0) else (time(hour, minute), 0)


def _days(text: str, first: date) -> list[date]:
    if text in ("today", "tomorrow"):
        return [timezone.localdate() + timedelta(text == "tomorrow")]
    week = [first + timedelta(count) for count in range(8)]
    if not text:
        return week[:2]
    word, _, rest = text.partition(" ")
    named = [day for day in week if len(word) >= 3 and day_name[day.weekday()].lower().startswith(word)]
    if named and not rest:
        return named
    days = _dates(rest if named else text, first.year)
    if not (days := [day for day in days if not named or day.weekday() == named[0].weekday()]):
        raise ValueError(text)
    return days


def _dates(text: str, year: int) -> list[date]:
    """No form such as 03/09 is read, since it would have to be guessed at."""
    days = []
    for whole in (text, f"{text} {year}", f"{text} {year + 1}"):
        for layout in _DATES:
            with suppress(ValueError):
                days.append(datetime.strptime(whole, layout).date())  # noqa: DTZ007
    return days


def _require_one_meaning(local: datetime) -> None:
    if local.utcoffset() == local.replace(fold=1).utcoffset():
        return
    when = f"{local:%H:%M} on {formats.date_format(local, 'j M')}"
    if not _happens_twice(local):
        raise ValueError(f"There is no {when}, since the clocks go forward.")
    first, second = (as_typed(local.replace(fold=fold)) for fold in (0, 1))
    raise ValueError(f"{when} happens twice, since the clocks go back. Write {first} or {second}.")


def _happens_twice(local: datetime) -> bool:
    return local.replace(fold=0).timestamp() < local.replace(fold=1).timestamp()


def _zone_if_needed(local: datetime) -> str:
    return f" {local.tzname()}" if _happens_twice(local) else ""
