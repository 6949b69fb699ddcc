"""The one place where a job's state changes, and where its events are written. Hold the pool's lock."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from gpuportal.core import clock
from gpuportal.core.errors import Conflict
from gpuportal.core.models import User
from scheduling.dependencies.rechecks import note_change_of_state
from scheduling.models import Job, JobEvent, Run

State, Kind = Job.State, JobEvent.Kind

TRANSITIONS: dict[str, set[str]] = {
    State.WAITING: {State.RUNNING, State.HELD, State.CANCELLED, State.FAILED, State.PREEMPTED},
    # An engine can start a job that the portal holds, and an owner can say that a held job had finished.
    State.HELD: {
        State.WAITING,
        State.RUNNING,
        State.FINISHED,
        State.CANCELLED,
        State.FAILED,
        State.PREEMPTED,
    },
    State.RUNNING: set(State.values) - {State.RUNNING},
    State.FINISHED: set(),
    # Word of a hardware fault can come after the failure that it caused.
    State.FAILED: {State.WAITING},
    State.CANCELLED: set(),
    State.PREEMPTED: set(),
}
KINDS: dict[str, JobEvent.Kind] = {
    State.WAITING: Kind.REQUEUED,
    State.HELD: Kind.HELD,
    State.RUNNING: Kind.STARTED,
    State.FINISHED: Kind.FINISHED,
    State.FAILED: Kind.FAILED,
    State.CANCELLED: Kind.CANCELLED,
    State.PREEMPTED: Kind.PREEMPTED,
}


def change_state(
    jobs: Job | Sequence[Job],
    new: Job.State,
    *,
    at: datetime | None = None,
    note: str = "",
    run: Run | None = None,
    actor: User | None = None,
) -> None:
    """Check the transition, store it, and write its event. Other fields are the caller's to save."""
    jobs, at = [jobs] if isinstance(jobs, Job) else jobs, at or clock.now()
    events = []
    for job in jobs:
        # An engine that schedules by itself can start a job that has ended here, and is still in its queue.
        is_engines_start = new == State.RUNNING != job.state and run and run.launched
        if new not in TRANSITIONS[job.state] and not is_engines_start:
            raise Conflict(
                f"{job} is {job.get_state_display().lower()}, so it cannot be {new.label.lower()}."
            )
        kind = Kind.RELEASED if (job.state, new) == (State.HELD, State.WAITING) else KINDS[new]
        events.append(_event(job, kind, at, note, run, actor, new_state=new))

    ended_at = None if new in Job.OPEN else at
    # What a start was waiting for is no cause of a cancellation. The run keeps it.
    engine_error = run.engine_error if run and Run.Stop.CANCEL not in run.stops else ""
    changes = {"state": new, "ended_at": ended_at, "note": note, "engine_error": engine_error}
    for old in {job.state for job in jobs}:
        ids = [job.pk for job in jobs if job.state == old]
        if Job.objects.filter(pk__in=ids, state=old).update(**changes) != len(ids):
            raise Conflict("A job has just changed. Try again.")
    JobEvent.objects.bulk_create(events)
    note_change_of_state(jobs, new)
    for job in jobs:
        job.state, job.ended_at, job.note, job.engine_error = new, ended_at, note, engine_error


def record_event(
    job: Job, kind: JobEvent.Kind, note: str, *, run: Run | None = None, actor: User | None = None
) -> None:
    """Write an event that does not change the job's state."""
    _event(job, kind, clock.now(), note, run, actor, new_state=job.state).save()


def give_notice(
    run: Run,
    stop: Run.Stop,
    *,
    now: datetime | None = None,
    kill_at: datetime | None = None,
    note: str = "",
    actor: User | None = None,
) -> None:
    """Store the intent to stop a run, by default with its usual grace. The dispatcher tells the backend.

    A later cause is added to the first, which stays the reason why the run was stopped.
    """
    job, now = run.job, now or clock.now()
    if stop in run.stops:
        return
    if run.stop:
        run.later_stops = [*run.later_stops, stop]
    else:
        run.stop, run.noticed_at = stop, now
        run.kill_at = kill_at or now + timedelta(
            seconds=job.pool.settings.grace_of(job.grace_s, funded=run.funded)
        )
    run.save(
        update_fields=["stop", "later_stops", "stop_reason", "error", "failed_node", "noticed_at", "kill_at"]
    )
    event = _event(job, Kind.NOTICE, now, note, run, actor, new_state=job.state)
    event.stop = stop
    event.save()


def put_off(run: Run, reason: str, now: datetime) -> None:
    """Take back the GPUs of a run that a rule of its engine's keeps from starting. It is tried again."""
    run.error, run.was_kept_waiting = f"Slurm keeps it waiting, with the reason {reason}.", True
    run.was_put_off = True
    run.save(update_fields=["was_kept_waiting", "was_put_off"])
    give_notice(run, Run.Stop.FAILED_START, now=now, kill_at=now, note=run.error)


def end_grace(run: Run, *, actor: User) -> None:
    """End the grace of a run that has had its notice, so that the dispatcher kills it now."""
    run.kill_at = clock.now()
    if not run.notice_sent:
        run.noticed_at = run.kill_at  # or the dispatcher would see a late notice, and restart the grace
    run.save(update_fields=["noticed_at", "kill_at", "error"])
    record_event(run.job, Kind.NOTICE, "Killed at once, without the rest of its grace.", run=run, actor=actor)


def _event(
    job: Job,
    kind: JobEvent.Kind,
    at: datetime,
    note: str,
    run: Run | None,
    actor: User | None,
    *,
    new_state: str,
) -> JobEvent:
    return JobEvent(
        job=job, at=at, kind=kind, old_state=job.state, new_state=new_state, run=run, actor=actor, note=note
    )
