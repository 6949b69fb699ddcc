"""Corrects stored times when the system clock is set, so that the jump ends no slice and costs nothing.

A step shows as a change in the machine's apparent boot time. The times of live runs, open jobs and
reservations are then shifted by the same amount.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Self

from django.db.models import F, QuerySet
from django.urls import reverse

from budgets.models import FundedInterval, Pool, Revision
from gpuportal.core import audit, clock
from gpuportal.core.lib.durations import format_duration
from scheduling.backends.local.supervisor.processes import boot_id
from scheduling.models import BookedRun, Dispatcher, Job, Offer, Plan, Replacement, Reservation, Run
from scheduling.monitoring.alerts import alert

from .observing import ClusterReport

# A smaller step cannot be told from the rounding of times to whole seconds.
SMALLEST_STEP_S = 2


def uptime_s() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@dataclass(frozen=True)
class ClockReading:
    now: datetime
    # In Unix seconds, by the clock as it is set now.
    booted_at: float

    @classmethod
    def take(cls) -> Self:
        seconds = time.time()
        return cls(clock.from_seconds(int(seconds)), seconds - uptime_s())

    def still_holds(self) -> bool:
        return abs(self.take().booted_at - self.booted_at) < SMALLEST_STEP_S


@dataclass(frozen=True)
class Step:
    by: timedelta
    # The last cycle before the step, by the old clock, and this cycle, by the new one.
    last_cycle_at: datetime
    now: datetime

    def redate(self, moment: datetime | None) -> datetime | None:
        """Return a reported time by the new clock. One that is not between the two cycles is shifted."""
        if moment is None:
            return None
        slack = timedelta(seconds=SMALLEST_STEP_S)
        earliest, latest = self.last_cycle_at + self.by - slack, self.now + slack
        return moment if earliest <= moment <= latest else moment + self.by


def allow_for_step(
    pool: Pool, reading: ClockReading, cluster_reports: list[ClusterReport]
) -> list[ClusterReport]:
    """If the clock was set, shift the pool's stored times. Return the reports with corrected times."""
    step = _step_since_last_cycle(pool, reading)
    if step is None:
        return cluster_reports
    for rows, fields in _under_way(pool, step):
        rows.update(**{name: F(name) + step.by for name in fields.split()})
    pool.settled_at = min(pool.settled_at + step.by, step.now)
    pool.save(update_fields=["settled_at"])
    starts = Run.objects.live().filter(cluster__pool=pool).values_list("started_at", flat=True)
    Revision.note(pool.pk, min([step.now, *starts]) - max(step.by, timedelta()))
    _tell(pool, step)
    return [_redated(cluster_report, step) for cluster_report in cluster_reports]


def _step_since_last_cycle(pool: Pool, reading: ClockReading) -> Step | None:
    """Return the clock's step since the last cycle, or None. A reboot or a new machine hides any step."""
    last = Dispatcher.objects.get(pool=pool)
    is_comparable, moved_s = last.boot_id == boot_id(), reading.booted_at - last.booted_at
    if is_comparable and abs(moved_s) < SMALLEST_STEP_S:
        return None
    Dispatcher.objects.filter(pool=pool).update(boot_id=boot_id(), booted_at=reading.booted_at)
    if not is_comparable:
        return None
    last_cycle_at = Plan.objects.values_list("made_at", flat=True).get(pool=pool)
    # Shift by no more than the time since the last cycle. If the clock was slow after a reboot, the pool has
    # already waited for it, so correcting it must not shift times again.
    by = min(timedelta(seconds=round(moved_s)), max(timedelta(), reading.now - last_cycle_at))
    return Step(by, last_cycle_at, reading.now) if by else None


def _under_way(pool: Pool, step: Step) -> Iterator[tuple[QuerySet[Any], str]]:
    runs = Run.objects.live().filter(cluster__pool=pool)
    yield runs, "started_at promised_at noticed_at kill_at saved_at parked_since log_grew_at"
    # A booking ends at a time of day, whatever the clock did.
    to_bookings_end = runs.filter(slice_ends_at=F("booking__ends_at"))
    yield runs.exclude(pk__in=to_bookings_end), "slice_ends_at"
    yield BookedRun.objects.filter(run__in=runs), "starts_at ends_at own_protection_ends_at"
    yield FundedInterval.objects.filter(run_id__in=runs.values("id")), "starts_at ends_at slice_ends_at"
    yield Reservation.objects.filter(job__pool=pool), "promised_at"
    yield Offer.objects.filter(cluster__pool=pool), "made_at"
    yield Replacement.objects.filter(job__pool=pool), "until"
    yield Plan.objects.filter(pool=pool), "made_at"
    jobs = Job.objects.filter(pool=pool, state__in=Job.OPEN)
    yield jobs, "not_before requeued_at"
    if step.by < timedelta():
        yield jobs, "submitted_at ready_at"  # or every new job would be ahead of them in the queue


def _redated(cluster_report: ClusterReport, step: Step) -> ClusterReport:
    if cluster_report.observation is None:
        return cluster_report
    runs = {
        key: replace(report, started_at=step.redate(report.started_at), ended_at=step.redate(report.ended_at))
        for key, report in cluster_report.observation.runs.items()
    }
    return replace(cluster_report, observation=replace(cluster_report.observation, runs=runs))


def _tell(pool: Pool, step: Step) -> None:
    by_s = int(step.by.total_seconds())
    audit.record("pool.clock_step", pool, actor=None, by_s=by_s)
    how = f"{'forward' if by_s > 0 else 'back'} by {format_duration(abs(by_s))}"
    text = f"The dispatcher's clock was set {how}. Slices and charges in {pool} keep their true lengths."
    alert(text, link=f"{reverse('repairs')}?pool={pool.name}")
