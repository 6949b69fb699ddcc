"""What its project's bookings mean for a job that has not started. The planner has the last word."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from budgets.models import Booking
from gpuportal.core import clock
from gpuportal.core.clock import format_moment
from gpuportal.core.lib.amounts import format_gpus
from scheduling.models import Job, Reservation, Run

# A booking that starts later than this is no news for a job, or for the map.
AHEAD = timedelta(days=7)


@dataclass(frozen=True)
class Prospect:
    booking: Booking
    job_gpus: int
    # The booking's GPUs that no other job holds or is promised.
    room: int
    # Those that it cannot have for all of its remaining time, as when a node has failed.
    missing: int

    @property
    def fits(self) -> bool:
        return self.job_gpus <= self.booking.gpus

    @property
    def is_open(self) -> bool:
        """It is under way, and takes the job as soon as it has room."""
        return self.fits and self.booking.state == "active"

    @property
    def takes_it_now(self) -> bool:
        return self.is_open and self.job_gpus <= self.room

    def pays_at(self, moment: datetime) -> bool:
        return self.job_gpus <= self.room and self.booking.starts_at <= moment < self.booking.ends_at

    @property
    def sentence(self) -> str:
        booking = self.booking
        name = f"Its project’s booking {booking.pk}"
        if not self.fits:
            return f"{name} is too small for it, with {format_gpus(booking.gpus)}."
        if self.job_gpus > self.room:
            left = f"has only {format_gpus(self.room)} left" if self.room > 0 else "is full"
            return f"{name} {left}, and takes it once there is room."
        if self.job_gpus > self.room - self.missing:
            return f"{name} lacks {format_gpus(self.missing)} for some of its time, so it may have to wait."
        if not self.is_open:
            return f"{name} starts at {format_moment(booking.starts_at)}, and it costs nothing more there."
        return (
            f"{name} has room for it, and it costs nothing more there until {format_moment(booking.ends_at)}."
        )


class Prospects:
    """For any number of jobs of these projects. It makes one query, or three if they have bookings."""

    def __init__(self, project_ids: Collection[int]) -> None:
        now = clock.now()
        near = Booking.objects.not_over(now).filter(project__in=project_ids, starts_at__lte=now + AHEAD)
        self._bookings = list(near.select_related("nodes").order_by("starts_at", "id"))
        # GPUs, by booking and by job.
        self._taken: dict[int, dict[int, int]] = defaultdict(dict)
        for users in (Run.objects.live(), Reservation.objects.all()) if self._bookings else ():
            rows = users.filter(booking__in=self._bookings).values_list("booking", "job", "job__gpus")
            for booking_id, job_id, gpus in rows:
                self._taken[booking_id][job_id] = gpus

    def of(self, job: Job, pool_id: int) -> Prospect | None:
        """The booking that would take it soonest. Failing that, one that is too small."""
        found = [
            Prospect(booking, job.gpus, self._room(booking, job), booking.nodes.missing)
            for booking in self._bookings
            if (booking.project_id, booking.pool_id) == (job.project_id, pool_id) and job.funded and job.gpus
        ]
        return min(found, key=lambda each: (not each.takes_it_now, not each.fits), default=None)

    def _room(self, booking: Booking, job: Job) -> int:
        taken = self._taken[booking.pk]
        return booking.gpus - sum(taken.values()) + taken.get(job.pk, 0)


def prospect_of(job: Job) -> Prospect | None:
    return Prospects([job.project_id]).of(job, job.pool_id)
