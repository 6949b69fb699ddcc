"""Controlling a job while it runs."""

from datetime import timedelta

from django.db import transaction

from budgets.locking import lock_pool
from budgets.services import charging
from gpuportal.core import audit, clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.lib.durations import LONGEST_S, format_duration
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import notify
from scheduling.explanations.sentences import Explainer
from scheduling.jobs.change_protection import protect_until
from scheduling.jobs.lifecycle import end_grace, give_notice
from scheduling.models import Job, Run
from scheduling.planner import refusal_to_extend
from scheduling.selectors.snapshots import take_snapshot
from scheduling.several_pools.locks import lock_pools_of

from .jobs import locked_job, tell_owner
from .repairs.nodes import checked_reason


@transaction.atomic
def extend_slice(*, actor: User, job: Job, by_s: int) -> Run:
    """Protect a run for longer, unless a better claim or a drain waits for its GPUs.

    An uninterrupted job's time limit moves with it.
    """
    run = live_run_of(locked_job(actor, job))
    job, pool, now = run.job, run.job.pool, clock.now()
    if not run.funded:
        raise Conflict(f"A {'spare run' if job.gpus else 'job without GPUs'} has no slice to extend.")
    if run.booking:
        ends = clock.format_moment(run.booking.ends_at)
        raise Conflict(
            f"{job} runs in a booking, which protects it. It can be extended once that ends, at {ends}."
        )
    if by_s <= 0:
        raise Refused("Say how much longer.", field="by_s")
    until = max(run.slice_ends_at, now) + timedelta(seconds=by_s)
    protection_s = run.protection_s and clock.seconds_between(run.started_at, until)
    if protection_s:
        _check_longer_protection(run, protection_s)
    elif clock.seconds_between(now, until) > (longest := pool.settings.max_slice_s):
        raise Refused(f"At most {format_duration(longest)} of slice can lie ahead.", field="by_s")
    if protection_s and job.time_limit_s:
        job.time_limit_s = max(job.time_limit_s, job.ran_s + protection_s)

    # Settle first, so that the time up to now is charged under the old slice.
    now = charging.settle(pool, now)
    if reason := refusal_to_extend(take_snapshot(pool, now), job.pk, by_s):
        raise Conflict(f"It was not extended. {Explainer([reason]).refusal_to_extend(reason)}")
    if not (protection_s or charging.extend_set_aside(run.pk, slice_ends_at=until)):
        raise Conflict(f"It was not extended: {job.project} has run out of hours.")

    # Quick status ends with the first slice.
    run.protection_s, run.quick, run.warned_unsaved = protection_s, False, False
    run.save(update_fields=["protection_s", "quick", "warned_unsaved"])
    job.save(update_fields=["time_limit_s"])
    protect_until(run, until, why=f"Extended by {format_duration(by_s)}.", actor=actor)
    return run


def _check_longer_protection(run: Run, protection_s: int) -> None:
    job, longest_s = run.job, run.job.pool.settings.max_limit_s or LONGEST_S
    if run.parked_since:
        raise Conflict(f"{job} is parked. It is protected again once its GPUs work.")
    if job.engine_limit_s and protection_s > job.engine_limit_s:
        raise Conflict(f"{run.cluster} ends {job} at its --time of {format_duration(job.engine_limit_s)}.")
    if protection_s > longest_s:
        raise Refused(
            f"A job in {job.pool} runs uninterrupted for at most {format_duration(longest_s)}.", field="by_s"
        )


@transaction.atomic
def drill(*, actor: User, job: Job) -> Run:
    """Preempt a job now, exactly as the planner would, to prove that it resumes."""
    run = live_run_of(locked_job(actor, job))
    if not job.resumable:
        raise Refused(f"{job} is not resumable, so a drill would end it.")
    give_notice(run, Run.Stop.DRILL, actor=actor)
    audit.record("job.drill", job, actor=actor)
    tell_owner(job, actor, f"preempted {job} as a drill")
    return run


@transaction.atomic
def emergency_stop(*, actor: User, job: Job, reason: str, at_once: bool = False) -> Run:
    """Stop a run even inside its slice, which is refunded. A resumable job is put on hold.

    A run that has had a notice keeps the rest of its grace, unless it is killed `at_once`.
    """
    require(actor.is_operator, "Only on-call can stop a run in an emergency.")
    lock_pools_of(job)
    run, reason, now = _live_run(job), checked_reason(reason), clock.now()
    cuts_grace = bool(at_once and run.kill_at and run.kill_at > now)
    if Run.Stop.EMERGENCY in run.stops and not cuts_grace:
        raise Conflict(f"{job} is already being {'killed' if at_once else 'stopped in an emergency'}.")
    run.error = f"Stopped by {actor} in an emergency: {reason}"
    give_notice(run, Run.Stop.EMERGENCY, kill_at=now if at_once else None, note=reason, actor=actor)
    if cuts_grace:
        end_grace(run, actor=actor)
    audit.record("job.emergency_stop", job, actor=actor, reason=reason, at_once=at_once)
    text = f"{actor} stopped {job} in an emergency: {reason}"
    notify([job.owner], Notification.Kind.JOB_FAILED, text, link=job.get_absolute_url())
    return run


@transaction.atomic
def stop_parked_run(*, run: Run) -> bool:
    """Stop an idle run that is past its slice, and return whether it was. A resumable job is then held."""
    wake_dispatcher(lock_pool(run.job.pool_id).pk)
    run.refresh_from_db()
    if run.ended_at or run.kill_at or run.phase == "in_slice":
        return False
    run.error = "Stopped because its GPUs were idle."
    give_notice(run, Run.Stop.PARKED)
    audit.record("job.stop_parked", run.job, actor=None)
    return True


@transaction.atomic
def unprotect_parked_run(*, run: Run) -> bool:
    """End an idle uninterrupted run's protection, and return whether it did. No slice or booking is cut."""
    wake_dispatcher(lock_pool(run.job.pool_id).pk)
    run.refresh_from_db()
    if run.booking_id or not (run.protection_s and run.phase == "in_slice"):
        return False
    protect_until(run, clock.now(), why="Its GPUs stayed idle after a warning.")
    return True


def live_run_of(job: Job) -> Run:
    """Return the job's live run, or raise Conflict if it has had its notice. Hold the pool's lock."""
    run = _live_run(job)
    if run.kill_at:
        raise Conflict(f"{job} has already had its notice.")
    return run


def _live_run(job: Job) -> Run:
    run = Run.objects.live().filter(job=job.pk).first()
    if run is None:
        raise Conflict(f"{job} is not running.")
    return run
