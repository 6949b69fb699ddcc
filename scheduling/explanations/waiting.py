"""Why each queued job waits and when it should start, from what the dispatcher last stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from gpuportal.core import clock
from gpuportal.core.clock import format_moment, from_seconds

from .explanations import Explainer
from .models import Forecast, Job, Plan, Reservation
from .planner.decisions import Reason
from .reasons import loaded_reason

NOISE = timedelta(seconds=10)


@dataclass(frozen=True)
class Outlook:
    """When a job should start. No time means that it had not started by `looked_until`."""

    starts_at: datetime | None
    looked_until: datetime

    @property
    def is_immediate(self) -> bool:
        return self.starts_at is not None and self.starts_at <= clock.now()

    def is_clearly_before(self, other: "Outlook") -> bool:
        """Two estimates are made moments apart, so a small lead means nothing."""
        now, later = clock.now(), other.starts_at or other.looked_until
        return self.starts_at is not None and self.starts_at < later - (later - now) / 10 - NOISE


@dataclass(frozen=True)
class Wait:
    job: Job
    sentence: str
    # 1 for the first in line. None for a job that the planner has not been shown.
    place: int | None = None
    reason: Reason | None = None
    promised_at: datetime | None = None
    outlook: Outlook | None = None


def waits_of(jobs: Sequence[Job]) -> dict[int, Wait]:
    """By job, for those of the jobs that are queued, in a fixed number of queries."""
    queued = {job.pk: job for job in jobs if job.is_queued}
    waiting = {job.pk: job for job in queued.values() if job.state == Job.State.WAITING}
    pool_ids = {job.pool_id for job in waiting.values()}

    planned = {
        job_id: (place, loaded_reason(plan.reasons[reason_index]))
        for plan in Plan.objects.filter(pool__in=pool_ids).defer("figures")
        for place, (job_id, reason_index) in enumerate(plan.queue, start=1)
        if job_id in waiting
    }
    explainer = Explainer(reason for _, reason in planned.values())
    promises = dict(Reservation.objects.filter(job__in=planned).values_list("job", "promised_at"))
    forecasts = Forecast.objects.in_bulk(pool_ids)

    waits = {job.pk: unplanned_wait(job) for job in queued.values()}
    for job_id, (place, reason) in planned.items():
        job, promised_at = queued[job_id], promises.get(job_id)
        outlook = _outlook(job, forecasts.get(job.pool_id), promised_at)
        waits[job_id] = Wait(job, explainer.wait(reason, job), place, reason, promised_at, outlook)
    return waits


def unplanned_wait(job: Job) -> Wait:
    """For a job that the planner has not been shown, such as one that is submitted this instant."""
    return Wait(job, _why_not_planned(job))


def in_line(job_ids: Sequence[int], pool_id: int) -> list[int]:
    """Queued jobs in the planner's order. Those that it was not shown come last."""
    queue = Plan.objects.values_list("queue", flat=True).get(pool=pool_id)
    places = {job_id: place for place, (job_id, _) in enumerate(queue)}
    return sorted(job_ids, key=lambda job_id: (places.get(job_id, len(places)), job_id))


def _why_not_planned(job: Job) -> str:
    if job.state == Job.State.HELD:
        return f"It is on hold, and keeps its place until it is released. {job.note}".strip()
    if job.waits_for:
        return job.waits_for
    if job.not_before and job.not_before > clock.now():
        return f"It backs off until {format_moment(job.not_before)}. {job.note}"
    return "The dispatcher is about to look at it."


def _outlook(job: Job, forecast: Forecast | None, promised_at: datetime | None) -> Outlook | None:
    # A forecast from before the job's last run was about that run.
    if (
        not forecast
        or str(job.pk) not in forecast.starts
        or forecast.made_at < (job.requeued_at or job.submitted_at)
    ):
        return None
    seconds = forecast.starts[str(job.pk)]
    # A promise may have been made since the forecast.
    known = [at for at in (seconds and from_seconds(seconds), promised_at) if at]
    return Outlook(min(known, default=None), forecast.looked_until)
