"""Why each queued job waits and when it should start, from what the dispatcher last stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from budgets.models import Pool
from gpuportal.core import clock
from gpuportal.core.clock import format_moment, from_seconds
from gpuportal.core.lib.start_range import describe_range
from scheduling.bookings.prospects import Prospects
from scheduling.cpu_jobs.planning import WhyWait
from scheduling.jobs.waiting_for import WaitKind, WaitsFor
from scheduling.models import Forecast, Job, Plan, Reservation
from scheduling.planner.decisions import Reason, Why
from scheduling.several_pools.places import Places, attach_pools

from .sentences import Explainer
from .stored_reasons import loaded_reason

NOISE = timedelta(seconds=10)
UNPLANNED_WAITS = {
    WaitKind.DEPENDENCY: "It waits for its dependency {subject}.",
    WaitKind.LOGIN: "Slurm holds it, since it could not load its owner's login environment on the node. "
    "Cancel it, and submit it again with --export=ALL or --export=NIL.",
    WaitKind.FAILED_DEPENDENCY: "It can never start: its dependency {subject} cannot be met. Cancel it.",
    WaitKind.BEGIN_TIME: "Its --begin time has not come, so it waits until {until}.",
    WaitKind.ARRAY_LIMIT: "Its array runs {subject} at a time.",
    WaitKind.ADMINISTRATOR: "An administrator holds it in Slurm.",
    WaitKind.LAST_RUN: "Slurm has not finished with its last run.",
    WaitKind.REQUEUE_DELAY: "Slurm makes a requeued job wait a little, until {until}.",
    WaitKind.REQUEUE: "It is being put back in Slurm's queue.",
    WaitKind.OTHER_ACCOUNTS: (
        "Jobs of accounts that Slurm schedules are waiting too, and this one is beyond its project's share."
    ),
    WaitKind.FIRST_IN_LINE: (
        "It is in Slurm's line, ahead of the jobs of accounts that Slurm schedules. "
        "As GPUs come free, it takes its turn with any others that the portal has put there."
    ),
    WaitKind.LIMIT: "It waits for room under a limit of Slurm's. {subject}.",
    WaitKind.OVER_LIMIT: (
        "It asks for more than a limit of Slurm's allows, so it cannot start until the limit is raised. "
        "{subject}."
    ),
    WaitKind.RESERVATION_LIMIT: "A limit of Slurm's keeps it from starting in its reservation: {subject}.",
    WaitKind.RESERVATION: "Slurm starts it when there is room in its reservation {subject}.",
    WaitKind.RELEASE: "It is on hold, and keeps its place until it is released. {note}",
    WaitKind.ANSWER: "Did run {subject} finish the job? {note} It is on hold until its owner says.",
    WaitKind.VARIABLES: (
        "Its variables cannot be read, since the portal's secret key has changed. "
        "Its owner can give them again, or an administrator can bring the old key back."
    ),
    WaitKind.SECRET: "It needs the secret {subject}. It goes on when its owner stores that again.",
    WaitKind.PARENT: "It waits for {subject}.",
    WaitKind.FAILED_PARENT: "It is stuck: {subject}. It goes on if that is submitted again and finishes.",
    WaitKind.SWEEP_LIMIT: "Its sweep runs {subject} at a time.",
    WaitKind.OTHER_POOL: "GPUs are being freed for it in {subject}, so it starts there.",
    WaitKind.SAVES_ELSEWHERE: "It has run on {subject}, and could not reach its checkpoint folder from here.",
    WaitKind.UNFIT: "It cannot run here. {subject}",
    WaitKind.BACKOFF: "It backs off until {until}. {note}",
    WaitKind.CPUS: "It waits because {subject}.",
    WaitKind.DISPATCHER: "The dispatcher is about to look at it.",
}
# These waits end when somebody acts, so any date would be made up.
NO_DATE_BECAUSE = {
    Why.PAUSED: "the pool is paused",
    Why.HANDED_BACK: "its partition is handed back to Slurm",
    Why.UNREACHABLE: "its cluster cannot be reached",
    Why.OUTSIDE_WORK: "outside work with no known end is in its way",
    Why.FUNDED_ELSEWHERE: "only another of its pools can fund it",
    Why.NO_NODES: "too few of the GPUs that suit it are in service",
}


@dataclass(frozen=True)
class Outlook:
    """When a job should start."""

    # The earliest that is likely. None if it had not started by `looked_until`.
    starts_at: datetime | None
    looked_until: datetime
    # The latest that slices, protections and time limits allow. None if nothing bounds the wait.
    latest_at: datetime | None = None
    # What it waits for, if that has no date.
    obstacle: Why | WhyWait | None = None

    @property
    def is_immediate(self) -> bool:
        return self.starts_at is not None and self.starts_at <= clock.now()

    @property
    def no_date_because(self) -> str:
        if isinstance(self.obstacle, WhyWait):
            return self.obstacle.value.partition(". ")[0]
        return NO_DATE_BECAUSE[self.obstacle] if self.obstacle else ""

    @property
    def range_in_words(self) -> str:
        now = clock.now()
        if self.starts_at is None:
            return describe_range(clock.seconds_between(now, self.looked_until), None, at_once="later")
        latest_s = clock.seconds_between(now, self.latest_at) if self.latest_at else None
        return describe_range(clock.seconds_between(now, self.starts_at), latest_s, at_once="any moment")

    def is_clearly_before(self, other: "Outlook") -> bool:
        """Whether this start is well before the other. Estimates are noisy, so a small lead is ignored."""
        if other.obstacle:
            return self.starts_at is not None
        now, later = clock.now(), other.starts_at or other.looked_until
        return self.starts_at is not None and self.starts_at < later - (later - now) / 10 - NOISE


@dataclass(frozen=True)
class Wait:
    job: Job
    sentence: str
    # 1 for the first in the queue. None for a job that is not in the planner's last plan.
    place: int | None = None
    reason: Reason | None = None
    promised_at: datetime | None = None
    outlook: Outlook | None = None
    # For a job that is not in the planner's last plan: what it waits for, in place of `reason`.
    waits_for: WaitsFor | None = None
    # Only for a job that waits for GPUs in several pools: the one that this is about, and its wait in each.
    pool: Pool | None = None
    by_pool: Sequence["Wait"] = ()
    # The booking of its project that is large enough for it, and under way or near.
    booking_id: int | None = None

    def in_pool(self, pool: Pool) -> "Wait":
        return next((each for each in self.by_pool if each.pool == pool), self)


def waits_of(jobs: Sequence[Job]) -> dict[int, Wait]:
    """The wait of each of these jobs that is queued, by job id, in a fixed number of queries."""
    queued = {job.pk: job for job in jobs if job.is_queued}
    waiting = {job.pk: job for job in queued.values() if job.state == Job.State.WAITING}
    pool_ids = {pool_id for job in waiting.values() for pool_id in job.pool_ids}
    attach_pools(queued.values())

    plans = Plan.objects.filter(pool__in=pool_ids).defer("figures", "kept_back")
    without_room = {
        (pk, plan.pk): WhyWait[why] for plan in plans for why, ids in plan.cpu_waits.items() for pk in ids
    }
    planned = {
        (job_id, plan.pk): (place, loaded_reason(plan.reasons[reason_index]))
        for plan in plans
        for place, (job_id, reason_index) in enumerate(plan.queue, start=1)
        if job_id in waiting
    }
    explainer = Explainer(reason for _, reason in planned.values())
    reservations = Reservation.objects.filter(job__in={job_id for job_id, _ in planned})
    promises = dict(reservations.values_list("job", "promised_at"))
    forecasts, places = Forecast.objects.in_bulk(pool_ids), Places(clock.now())
    prospects = Prospects({job.project_id for job in waiting.values()})

    def wait_in(job: Job, pool_id: int) -> Wait:
        obstacle = places.obstacle(job, pool_id) if job.pool_list_id else None
        if obstacle or (job.pk, pool_id) not in planned:
            return unplanned_wait(job, without_room.get((job.pk, pool_id)), obstacle)
        place, reason = planned[job.pk, pool_id]
        promised_at = promises.get(job.pk) if pool_id == job.pool_id else None
        if has_no_date(reason):
            outlook: Outlook | None = Outlook(None, clock.now(), obstacle=reason.why)
        else:
            outlook = _outlook(job, forecasts.get(pool_id), promised_at)
        return Wait(job, explainer.wait(reason, job), place, reason, promised_at, outlook)

    def wait_of(job: Job) -> Wait:
        if not job.pool_list_id:
            return _with_booking(wait_in(job, job.pool_id), job.pool_id, prospects)
        if _cause_of_unplanned_wait(job).kind != WaitKind.DISPATCHER:
            return unplanned_wait(job)
        by_pool = [
            _with_booking(replace(wait_in(job, pool.pk), pool=pool), pool.pk, prospects) for pool in job.pools
        ]
        return replace(min(by_pool, key=_soonest_first), by_pool=by_pool)

    return {job.pk: wait_of(job) for job in queued.values()}


def _with_booking(wait: Wait, pool_id: int, prospects: Prospects) -> Wait:
    """A job that waits for something other than GPUs gains nothing by a booking."""
    wants_gpus = not wait.waits_for or wait.waits_for.kind == WaitKind.DISPATCHER
    if not (prospect := wants_gpus and prospects.of(wait.job, pool_id)):
        return wait
    booking_id = prospect.booking.pk if prospect.fits else None
    return replace(wait, sentence=f"{wait.sentence} {prospect.sentence}", booking_id=booking_id)


def _soonest_first(wait: Wait) -> tuple[float, bool, bool]:
    at = (wait.outlook and wait.outlook.starts_at) or wait.promised_at
    is_passed_over = wait.reason is not None and has_no_date(wait.reason)
    return at.timestamp() if at else float("inf"), wait.place is None, is_passed_over


def unplanned_wait(job: Job, no_room: WhyWait | None = None, obstacle: WaitsFor | None = None) -> Wait:
    """The wait of a job that is not in the last plan, such as one that is held or was just submitted."""
    cause = obstacle or _cause_of_unplanned_wait(job)
    if no_room and cause.kind == WaitKind.DISPATCHER:
        cause = WaitsFor(WaitKind.CPUS, no_room.value)
    until = format_moment(cause.until) if cause.until else "later"
    sentence = UNPLANNED_WAITS[cause.kind].format(subject=cause.subject, until=until, note=job.note)
    return Wait(job, sentence.strip(), waits_for=cause)


def has_no_date(reason: Reason) -> bool:
    return reason.why in NO_DATE_BECAUSE and reason.at is None


def in_queue_order(job_ids: Sequence[int], pool_id: int) -> list[int]:
    """Sort job ids into the planner's queue order. Jobs that are not in the last plan come last."""
    queue = Plan.objects.values_list("queue", flat=True).get(pool=pool_id)
    places = {job_id: place for place, (job_id, _) in enumerate(queue)}
    return sorted(job_ids, key=lambda job_id: (places.get(job_id, len(places)), job_id))


def _cause_of_unplanned_wait(job: Job) -> WaitsFor:
    if job.state == Job.State.HELD and not job.needs_answer:
        return WaitsFor(WaitKind.RELEASE)
    if job.waits_for:
        return job.waits_for
    if job.not_before and job.not_before > clock.now():
        return WaitsFor(WaitKind.BACKOFF, until=job.not_before)
    return WaitsFor(WaitKind.DISPATCHER)


def _outlook(job: Job, forecast: Forecast | None, promised_at: datetime | None) -> Outlook | None:
    # Ignore a forecast made before the job was last queued: it was about an earlier run.
    if (
        not forecast
        or str(job.pk) not in forecast.starts
        or forecast.made_at < (job.requeued_at or job.queued_at)
    ):
        return None
    starts_at, latest_at = (
        _by_promise(times.get(str(job.pk)), promised_at) for times in (forecast.starts, forecast.latest)
    )
    return Outlook(starts_at, forecast.looked_until, latest_at)


def _by_promise(seconds: int | None, promised_at: datetime | None) -> datetime | None:
    """The earlier of the forecast time and the promised start, since the promise may be newer."""
    return min((at for at in (seconds and from_seconds(seconds), promised_at) if at), default=None)
