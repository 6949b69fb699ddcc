"""Controlling a job while it runs."""

from datetime import timedelta

from django.db import transaction

from budgets.locking import lock_pool
from budgets.services import charging
from gpuportal.core import audit, clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.durations import format_duration
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import Notification, User
from gpuportal.core.notifications import notify
from scheduling.explanations import Explainer
from scheduling.models import Job, Run
from scheduling.planner import refusal_to_extend
from scheduling.snapshots import take_snapshot

from .jobs import locked_job, tell_owner
from .nodes import checked_reason


@transaction.atomic
def extend_slice(*, actor: User, job: Job, by_s: int) -> Run:
    """Protect a run for longer, unless a better claim or a drain waits for its GPUs."""
    run = live_run_of(locked_job(actor, job))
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
    was, run.slice_ends_at, run.quick = run.slice_ends_at, slice_ends_at, False
    run.save(update_fields=["slice_ends_at", "quick"])
    audit.record(
        "job.extend_slice", job, actor=actor, run=run.pk, by_s=by_s, was=was, slice_ends_at=slice_ends_at
    )
    return run


@transaction.atomic
def drill(*, actor: User, job: Job) -> Run:
    """Preempt a job now, exactly as the planner would, to prove that it resumes."""
    run = live_run_of(locked_job(actor, job))
    if not job.resumable:
        raise Refused(f"{job} is not resumable, so a drill would end it.")
    run.give_notice_now(Run.Stop.DRILL)
    audit.record("job.drill", job, actor=actor)
    tell_owner(job, actor, f"preempted {job} as a drill")
    return run


@transaction.atomic
def emergency_stop(*, actor: User, job: Job, reason: str, at_once: bool = False) -> Run:
    """Stop a run even inside its slice, which is refunded. A resumable job is put on hold."""
    require(actor.is_operator, "Only on-call can stop a run in an emergency.")
    wake_dispatcher(lock_pool(job.pool_id).pk)
    run, reason = live_run_of(job), checked_reason(reason)
    run.error = f"Stopped by {actor} in an emergency: {reason}"
    if at_once:
        run.give_notice(Run.Stop.EMERGENCY, now=clock.now(), kill_at=clock.now())
    else:
        run.give_notice_now(Run.Stop.EMERGENCY)
    audit.record("job.emergency_stop", job, actor=actor, reason=reason, at_once=at_once)
    text = f"{actor} stopped {job} in an emergency: {reason}"
    notify([job.owner], Notification.Kind.JOB_FAILED, text, link=job.get_absolute_url())
    return run


@transaction.atomic
def stop_parked_run(*, run: Run) -> bool:
    """Return whether it got its notice, which it never does inside its slice. Its job is put on hold."""
    wake_dispatcher(lock_pool(run.job.pool_id).pk)
    run.refresh_from_db()
    if run.ended_at or run.kill_at or run.phase == "in_slice":
        return False
    run.error = "Stopped because its GPUs were idle."
    run.give_notice_now(Run.Stop.PARKED)
    audit.record("job.stop_parked", run.job, actor=None)
    return True


def live_run_of(job: Job) -> Run:
    """One that has not had its notice. Call it while the pool is locked."""
    run = Run.objects.live().filter(job=job.pk).first()
    if run is None:
        raise Conflict(f"{job} is not running.")
    if run.kill_at:
        raise Conflict(f"{job} has already had its notice.")
    return run
