"""How long a shell is safe, and when to warn its user."""

import math
from contextlib import suppress
from dataclasses import dataclass, field

from gpuportal.cli.output import roughly
from gpuportal.client import Job, PortalError

ASK_EVERY_S = 3
# Seconds before the slice's end, and before the kill.
SLICE_WARNINGS_S = (300, 60, 0)
NOTICE_WARNINGS_S = (math.inf, 120, 30, 10)


def held_by(job: Job) -> str:
    return "GPUs" if job.gpus else "CPUs"


@dataclass
class Countdown:
    """Times are Unix seconds."""

    job_id: int
    # None for a spare run.
    slice_ends_at: float | None = None
    kill_at: float | None = None
    has_gpus: bool = True
    is_booked: bool = False
    _given: set[tuple[float, float]] = field(default_factory=set)

    def renew(self, job: Job) -> None:
        """Ask the portal, if it answers. A slice can be extended."""
        self.has_gpus = bool(job.gpus)
        with suppress(PortalError):
            run = job.runs()[-1]
            self.slice_ends_at = run.slice_ends_at.timestamp() if run.funded else None
            self.is_booked = run.booking is not None
            self.kill_at = self.kill_at or (run.kill_at.timestamp() if run.kill_at else None)

    def text(self, now: float) -> str:
        if self.kill_at:
            return f"ends in {roughly(self.kill_at - now)}"
        if self.slice_ends_at is None:
            return "spare" if self.has_gpus else "no GPUs"
        return f"{roughly(self.slice_ends_at - now)} left" if now < self.slice_ends_at else "past its slice"

    def warning(self, now: float) -> str:
        """One that is due and has not been given, or nothing. An extended slice is warned of afresh."""
        if self.kill_at:
            if self._is_newly_within(NOTICE_WARNINGS_S, self.kill_at, now):
                return f"Save your work: this shell is killed in {roughly(self.kill_at - now)}."
        elif self.slice_ends_at and self._is_newly_within(SLICE_WARNINGS_S, self.slice_ends_at, now):
            left_s = self.slice_ends_at - now
            when = f"ends in {roughly(left_s)}, and then" if left_s > 0 else "has ended, so"
            if self.is_booked:
                return f"Its protection in the booking {when} this shell can be preempted."
            return f"The slice {when} this shell can be preempted. Try: gpuportal extend {self.job_id} 1h"
        return ""

    def _is_newly_within(self, limits_s: tuple[float, ...], end: float, now: float) -> bool:
        due = {(end, limit_s) for limit_s in limits_s if end - now <= limit_s} - self._given
        self._given |= due
        return bool(due)
