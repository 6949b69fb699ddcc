"""A job that saves nothing is warned before it can be preempted, and is never restarted from zero twice."""

from datetime import datetime, timedelta

from budgets.models import Revision
from gpuportal.core.clock import format_moment
from gpuportal.core.lib.durations import format_duration
from gpuportal.core.models import Notification
from gpuportal.core.services.notifications import tell
from scheduling.jobs.lifecycle import record_event
from scheduling.models import Job, JobEvent, PoolSettings, Run

# The warning comes when a third of the protection is left, but no earlier than this before its end.
LONGEST_WARNING = timedelta(hours=12)


def needs_warning(run: Run, now: datetime) -> bool:
    """Whether to warn that protection ends soon with no save seen. No queries: it runs in every cycle."""
    job = run.job
    if run.warned_unsaved or run.kill_at or run.saved or run.saved_at or job.has_saved or not job.resumable:
        return False
    return warning_due_at(run) <= now < run.slice_ends_at and not run.ends_while_protected


def warning_due_at(run: Run) -> datetime:
    return run.slice_ends_at - min((run.slice_ends_at - run.started_at) / 3, LONGEST_WARNING)


def warn(run: Run) -> None:
    run.warned_unsaved = True
    run.save(update_fields=["warned_unsaved"])
    what, ends_at = run.protection_word, run.slice_ends_at
    if run.booking and ends_at >= run.booking.ends_at:
        ends_at = max(ends_at, run.booking.last_in_a_row.ends_at)
    note = (
        f"Its {what} ends at {format_moment(ends_at)}, and no save has been seen. Unless it "
        f"saves on its notice, a preemption after that throws its work away."
    )
    note += "" if run.booking_id else " Extend it if it needs longer."
    record_event(run.job, JobEvent.Kind.WARNING, note, run=run)
    _tell_owner(run.job, f"{run.job} may lose its work. {note}", once="unsaved")


def after_preemption(run: Run, settings: PoolSettings) -> tuple[Job.State, str]:
    """The state in which a preempted job goes back to the queue, and why. The caller saves the job."""
    job = run.job
    # A job that has saved before is not penalised for a run that was too short to reach its next save.
    is_short = job.has_saved and run.length_s < (job.slice_s or settings.covered_s)
    if run.thrown_away_since != run.started_at or is_short:
        return Job.State.WAITING, ""

    lost = f"It was preempted after {format_duration(run.length_s, most_units=2)}, and no save was seen"
    if run.parked_since:
        state, note = Job.State.HELD, "It was preempted while its GPUs were idle, and would only park again."
    elif not job.gpus:
        state, note = Job.State.WAITING, f"{lost}. {run.error} It starts again.".replace("  ", " ")
    elif not job.funded:
        state, note = Job.State.WAITING, f"{lost}. It starts again, and as a spare job it has no protection."
    elif job.lost_run_s and run.stop == Run.Stop.PREEMPTION:
        state, note = (
            Job.State.HELD,
            f"{lost}, for the second time. It needs hours and a time limit to finish.",
        )
    else:
        state, note = Job.State.WAITING, f"{lost}. It starts again, and this time it runs uninterrupted."
        job.lost_run_s = max(job.lost_run_s, run.length_s, 1)
    is_held = state == Job.State.HELD
    text = f"{job} {'is on hold' if is_held else 'has lost its work'}. {note}"
    _tell_owner(job, text, once=f"held-{run.number}" if is_held else "lost")
    return state, note


def run_again(job: Job) -> None:
    """Record the owner's answer that the last run did not finish. The next run is uninterrupted."""
    run = job.runs.get(number=job.run_count)
    run.outcome, run.thrown_away_since = Run.Outcome.PREEMPTED, run.started_at
    run.save(update_fields=["outcome", "thrown_away_since"])
    Revision.note(run.cluster.pool_id, run.started_at)
    job.waits_for, job.lost_run_s = None, max(job.lost_run_s, run.length_s, 1)
    job.ran_s = max(job.ran_s - run.length_s, 0)
    job.save(update_fields=[*Job.WAIT_FIELDS, "lost_run_s", "ran_s"])


def _tell_owner(job: Job, text: str, *, once: str) -> None:
    """Tell the owner once for a whole sweep or array, since all of its jobs run the same script."""
    array = job.submission_id.partition("_")[0]
    batch = (
        f"sweep-{job.sweep_id}" if job.sweep_id else f"array-{job.cluster_id}-{array}" if array else job.pk
    )
    tell([job.owner], Notification.Kind.JOB_AT_RISK, text, link=job.get_absolute_url(), key=f"{once}-{batch}")
