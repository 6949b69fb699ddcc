"""A booking's two times, read from what a form or an API call sent."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from budgets.accounting.booking_terms import BookingTerms
from gpuportal.core.errors import Refused
from gpuportal.core.moments import parse_end, parse_start


def with_times(values: dict[str, Any], within: BookingTerms | None = None) -> dict[str, Any]:
    """Read `starts_at` and `ends_at`, and drop one that is empty.

    `within` is what is being narrowed: "10:00" then means on its day, and a length counts from its start.
    """
    values = dict(values)
    start, end = values.pop("starts_at", ""), values.pop("ends_at", "")
    if start:
        values["starts_at"] = _read("starts_at", parse_start, start, within and within.starts_at)
    if end:
        since = values.get("starts_at") or (within and within.starts_at)
        values["ends_at"] = _read("ends_at", parse_end, end, since)
    return values


def _read(field: str, parse: Callable[..., datetime], *arguments: object) -> datetime:
    try:
        return parse(*arguments)
    except ValueError as error:
        raise Refused(str(error), field=field) from error
