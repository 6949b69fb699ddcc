"""Controlling a job while it runs."""

from datetime import timedelta

from django.db import transaction

from budgets.services import charging
from gpuportal.core import audit, clock
from gpuportal.core.durations import format_duration
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.models import User
from scheduling.explanations import Explainer
from scheduling.models import Job, Run
from scheduling.planner import refusal_to_extend
from scheduling.snapshots import take_snapshot

from .jobs import locked_job, tell_owner


@transaction.atomic
def extend_slice(*, actor: User, job: Job, by_s: int) -> Run:
    """Protect a run for longer, unless a better claim or a drain waits for its GPUs."""
    run = _live_run(locked_job(actor, job))
    pool, now = run.job.pool, clock.now()
    if not run.funded:
        raise Conflict("A spare run has no slice to extend.")
    if by_s <= 0:
        raise Refused("Say how much longer.", field="by_s")
    slice_ends_at = max(run.slice_ends_at, now) + timedelta(seconds=by_s)
    longest = pool.settings.longest_slice_for(job.project)
    if clock.seconds_between(now, slice_ends_at) > longest:
        raise Refused(f"At most {format_duration(longest)} of slice can lie ahead.", field="by_s")

    # The seconds up to now are paid for on the old terms.
    now = charging.settle(pool, now)
    if reason := refusal_to_extend(take_snapshot(pool, now), job.pk, by_s):
        raise Conflict(f"The slice was not extended. {Explainer([reason]).refusal_to_extend(reason)}")
    if not charging.extend_set_aside(run.pk, slice_ends_at=slice_ends_at):
        raise Conflict(f"The slice was not extended: {job.project} has run out of hours.")

    # Quick status ends with the first slice.
    run.slice_ends_at, run.quick = slice_ends_at, False
    run.save(update_fields=["slice_ends_at", "quick"])
    audit.record("job.extend_slice", job, actor=actor, by_s=by_s, slice_ends_at=slice_ends_at)
    return run


@transaction.atomic
def drill(*, actor: User, job: Job) -> Run:
    """Preempt a job now, exactly as the planner would, to prove that it resumes."""
    run = _live_run(locked_job(actor, job))
    if not job.resumable:
        raise Refused(f"{job} is not resumable, so a drill would end it.")
    run.give_notice_now(Run.Stop.DRILL)
    audit.record("job.drill", job, actor=actor)
    tell_owner(job, actor, f"preempted {job} as a drill")
    return run


def _live_run(job: Job) -> Run:
    run = job.runs.live().first()
    if run is None:
        raise Conflict(f"{job} is not running.")
    if run.kill_at:
        raise Conflict(f"{job} has already had its notice.")
    return run
