"""What is booked, or asked to be."""

from dataclasses import dataclass, replace
from datetime import datetime

from gpuportal.core import clock
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.moments import format_span


@dataclass(frozen=True)
class BookingTerms:
    gpus: int
    starts_at: datetime
    ends_at: datetime
    whole_nodes: bool = False

    @property
    def seconds(self) -> int:
        return clock.seconds_between(self.starts_at, self.ends_at)

    @property
    def gpu_seconds(self) -> int:
        return self.gpus * self.seconds

    @property
    def span(self) -> str:
        return format_span(self.starts_at, self.ends_at)

    def described(self, pool: object) -> str:
        where = " on whole nodes" if self.whole_nodes else ""
        return f"{format_gpus(self.gpus)} of {pool}{where}, {self.span}"

    def from_on(self, now: datetime) -> "BookingTerms":
        """Without the time that has passed."""
        return replace(self, starts_at=min(max(self.starts_at, now), self.ends_at))
