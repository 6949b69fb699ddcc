"""Bookings, and the requests for them."""

from datetime import datetime, timedelta

from gpuportal.core.lib.durations import HOUR

from .connection import Json, given
from .records import Handle, Record

# Text as on the page, such as "tue 9:00". With no time zone, it is in the portal's.
Start = str | datetime
# Or a length.
End = str | datetime | timedelta


class Refund(Record):
    """What shortening a booking, or giving it back, frees and refunds."""

    released_gpu_seconds: int
    refunded_gpu_seconds: int

    @property
    def refunded_gpu_hours(self) -> float:
        return self.refunded_gpu_seconds / HOUR


class Booking(Handle, kw_only=True):
    """GPUs that a project has for certain between two times."""

    # upcoming, active, ended or cancelled
    state: str
    project_path: str
    pool: str
    gpus: int
    whole_nodes: bool
    starts_at: datetime
    ends_at: datetime
    gpu_seconds: int
    purpose: str

    @property
    def _route(self) -> str:
        return f"bookings/{self.id}/"

    def shorten(self, *, start: Start | None = None, end: End | None = None, preview: bool = False) -> Refund:
        """Let it start later or end sooner. With `preview`, nothing changes."""
        return self._release("shorten", times_of(start, end), preview)

    def give_back(self, *, preview: bool = False) -> Refund:
        """Release all of it that has not passed. With `preview`, nothing changes."""
        return self._release("give-back", {}, preview)

    def _release(self, verb: str, body: Json, preview: bool) -> Refund:
        answer = self._portal.post(f"{self._route}{verb}/", body | {"preview": preview})
        if not preview:
            self._renew(answer["booking"])
        return Refund.from_answer(answer)


class BookingRequest(Handle, kw_only=True):
    """Nothing is booked until a manager approves it."""

    # pending, changes_asked, approved, refused, withdrawn or lapsed
    state: str
    summary: str
    gpu_seconds: int
    decision_reason: str

    @property
    def _route(self) -> str:
        return f"requests/{self.id}/"

    def booking(self) -> Booking | None:
        """None until it is approved."""
        rows = self._portal.each("bookings/", request=self.id)
        return next((Booking.from_answer(row, _portal=self._portal) for row in rows), None)

    def withdraw(self) -> "BookingRequest":
        return self._act("withdraw")


def times_of(start: Start | None, end: End | None) -> Json:
    return given({"starts_at": _as_text(start), "ends_at": _as_text(end)})


def _as_text(time: End | None) -> str | None:
    if isinstance(time, timedelta):
        return f"{round(time.total_seconds())}s"
    return time.isoformat() if isinstance(time, datetime) else time
