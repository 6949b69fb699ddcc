"""The moment that a map is of."""

from dataclasses import dataclass
from datetime import UTC, datetime

from gpuportal.core import clock
from gpuportal.core.errors import Refused

# Nothing can have been recorded before this, and far earlier times overflow when shifted.
EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Moment:
    at: datetime
    # The present is read from the live state, which knows more than the records of the past do.
    is_now: bool

    @classmethod
    def of(cls, at: datetime | None = None) -> "Moment":
        if at is None:
            return cls(clock.now(), is_now=True)
        if at < EARLIEST:
            raise Refused(f"Choose a moment in {EARLIEST.year} or later.", field="at")
        if at.replace(microsecond=0) > clock.now():
            raise Refused("That moment has not come yet.", field="at")
        return cls(at.replace(microsecond=0), is_now=False)
