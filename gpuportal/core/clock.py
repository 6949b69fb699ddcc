"""Time as the portal keeps it: whole seconds in UTC, so that every charge is a whole number."""

from datetime import UTC, date, datetime, time, timedelta
from time import monotonic

from django.utils import formats, timezone

_LOADED_AT = monotonic()


def now() -> datetime:
    return timezone.now().replace(microsecond=0)


def process_started_at() -> datetime:
    """By the clock as it is set now."""
    return timezone.now() - timedelta(seconds=monotonic() - _LOADED_AT)


def to_seconds(moment: datetime) -> int:
    return int(moment.timestamp())


def from_seconds(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def seconds_between(start: datetime, end: datetime) -> int:
    return to_seconds(end) - to_seconds(start)


def start_of(day: date) -> datetime:
    """The instant at which a day begins in the portal's time zone."""
    return datetime.combine(day, time.min, timezone.get_default_timezone()).astimezone(UTC)


def format_moment(moment: datetime) -> str:
    """A time of day in the portal's time zone, with as much of its date as differs from today's."""
    local, today = timezone.localtime(moment), timezone.localdate()
    if local.year != today.year:
        return format_in_full(moment)
    return formats.date_format(local, "H:i:s" if local.date() == today else "j M, H:i")


def format_in_full(moment: datetime) -> str:
    """For text that is read on another day than it was written."""
    return formats.date_format(timezone.localtime(moment), "j M Y, H:i")
