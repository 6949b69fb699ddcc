"""What the end of a run means for its job."""

import dataclasses
from collections.abc import Collection
from datetime import datetime, timedelta

from budgets.services import charging
from gpuportal.core import clock
from gpuportal.core.durations import format_duration
from gpuportal.core.models import Notification
from gpuportal.core.notifications import notify

from .alerts import alert, alert_of_failed_gang
from .backends.protocol import Intervention, RunReport, RunState
from .models import Job, PoolSettings, Run
from .planner import largest_job
from .replacements import keep_healthy_nodes
from .snapshots import Hardware

Outcome = Run.Outcome

FIRST_BACKOFF_S = 5
LONGEST_BACKOFF_S = 600
LONGEST_DOUBLING = 8
CLOCK_SKEW = timedelta(seconds=1)
AFTER_NOTICE: dict[str, Outcome] = {
    Run.Stop.PREEMPTION: Outcome.PREEMPTED,
    Run.Stop.DRILL: Outcome.PREEMPTED,
    Run.Stop.REPLACEMENT: Outcome.PREEMPTED,
    Run.Stop.EMERGENCY: Outcome.PREEMPTED,
    Run.Stop.PARKED: Outcome.PREEMPTED,
    Run.Stop.CANCEL: Outcome.CANCELLED,
    Run.Stop.TIME_LIMIT: Outcome.TIMED_OUT,
}
# After these the job would only do the same again, so it waits for its owner.
THEN_ON_HOLD = (Run.Stop.EMERGENCY, Run.Stop.PARKED)
BAD_ENDS = (Outcome.FAILED, Outcome.LOST, Outcome.FAILED_TO_START)
THROUGH_THE_ENGINE = {
    Intervention.CANCELLED: Outcome.CANCELLED,
    Intervention.REQUEUED: Outcome.REQUEUED,
    Intervention.TIMED_OUT: Outcome.TIMED_OUT,
}


def end_run(run: Run, report: RunReport, ended_at: datetime, settings: PoolSettings) -> None:
    run.ended_at, run.exit_code, run.needs_clean_up = ended_at, report.exit_code, True
    run.outcome = _outcome(run, report, settings)
    run.error, run.saved = run.error or report.error, bool(run.saved_at) or report.saved
    if run.outcome in BAD_ENDS:
        run.failed_node = run.failed_node or report.failed_node
    run.launched = run.outcome != Outcome.FAILED_TO_START
    run.save()
    run.holdings.update(released=True)

    if run.outcome == Outcome.FAILED_TO_START:
        charging.refund(run.pk, since=run.started_at, note="The run failed to start.")
    else:
        run.job.ran_s += run.length_s - _refund_lost_slice(run, ended_at)
    if run.is_gang and run.outcome in BAD_ENDS and not run.was_kept_waiting:
        alert_of_failed_gang(run)
    _decide_next(run, report, ended_at, settings)


def blame_hardware(run: Run, ended_at: datetime) -> None:
    """A run that was taken to have failed was lost after all: word of the fault came later than its end."""
    job = run.job
    run.outcome = Outcome.LOST
    run.save()
    job.ran_s -= _refund_lost_slice(run, ended_at)
    is_as_it_was_left = job.run_count == run.number and job.state in (Job.State.WAITING, Job.State.FAILED)
    # Slurm has let go of a job of its own that failed.
    if is_as_it_was_left and job.resumable and not job.submission_id:
        job.retries_used -= job.state == Job.State.WAITING
        job.ended_at = None
        _after_bad_start(run, ended_at, job.pool.settings)
    job.save()


def _refund_lost_slice(run: Run, ended_at: datetime) -> int:
    """Refund a slice that a node's failure or on-call has cut short, and return its seconds."""
    if run.outcome == Outcome.LOST:
        cut_at, note = ended_at, "The run was lost inside its slice."
    elif run.outcome == Outcome.PREEMPTED and run.stop in (Run.Stop.EMERGENCY, Run.Stop.REPLACEMENT):
        cut_at, note = run.noticed_at or ended_at, "The run was stopped inside its slice."
    else:
        return 0
    if cut_at >= run.slice_ends_at:
        return 0
    # Extensions can keep a run inside its slice for days, but all that it stood to lose is one slice.
    since = max(run.started_at, cut_at - timedelta(seconds=run.job.slice_s))
    charging.refund(run.pk, since=since, note=note)
    return clock.seconds_between(since, ended_at)


def end_job(job: Job, state: Job.State, at: datetime, *, note: str = "") -> None:
    job.state, job.ended_at, job.note, job.not_before = state, at, note, None
    job.save()
    if state in (Job.State.FAILED, Job.State.PREEMPTED):
        notify(
            [job.owner],
            Notification.Kind.JOB_FAILED,
            f"{job} did not finish. {note}",
            link=job.get_absolute_url(),
        )


def avoid_nodes(job: Job, names: Collection[str]) -> None:
    """Keep the job's next runs off these, unless it would then fit nowhere. The caller saves it."""
    hardware = Hardware(job.pool)
    planned = hardware.job(job)
    excluded = planned.excluded_nodes.union(*(hardware.ids_by_name[name] for name in names))
    if largest_job(hardware.nodes, dataclasses.replace(planned, excluded_nodes=excluded)) >= job.gpus:
        job.avoided_nodes = sorted({*job.avoided_nodes, *names})


def _outcome(run: Run, report: RunReport, settings: PoolSettings) -> Outcome:
    if report.state == RunState.FAILED_TO_START or run.stop == Run.Stop.FAILED_START:
        # On an engine a job can say this of itself, so it is not believed of one that ran on and on.
        has_worked = not run.stop and run.engine_run and run.length_s > settings.start_deadline_s
        return Outcome.FAILED if has_worked else Outcome.FAILED_TO_START
    if report.state == RunState.LOST:
        return Outcome.LOST
    if _was_cancelled_in_engine(run, report):
        return Outcome.CANCELLED
    if _was_noticed(run, report):
        # A job that saves and exits 0 on its notice is not finished. Only its "done" file says that.
        if report.wrote_done_file:
            return Outcome.FINISHED
        return Outcome.TIMED_OUT if _had_used_engine_limit(run) else AFTER_NOTICE[run.stop]
    if report.intervention:
        return THROUGH_THE_ENGINE[report.intervention]
    if report.exit_code == 0:
        return Outcome.FINISHED
    return Outcome.LOST if run.had_fault else Outcome.FAILED


def _was_noticed(run: Run, report: RunReport) -> bool:
    if not (run.stop and run.noticed_at and run.ended_at):
        return False
    if report.noticed is None:
        return run.notice_sent and run.ended_at >= run.noticed_at - CLOCK_SKEW
    return report.noticed


def _had_used_engine_limit(run: Run) -> bool:
    """Its slice is its limit, so a preemption can come just before the engine's own look at the clock."""
    if not (run.stop == Run.Stop.PREEMPTION and run.job.engine_limit_s and run.noticed_at):
        return False
    return clock.seconds_between(run.started_at, run.noticed_at) >= run.job.engine_limit_s


def _was_cancelled_in_engine(run: Run, report: RunReport) -> bool:
    """The portal cancels there too: a run that outlives its grace, and one that cannot be requeued."""
    if report.intervention != Intervention.CANCELLED:
        return False
    return run.kill_at is None or (run.job.resumable and (run.ended_at or run.kill_at) < run.kill_at)


def _decide_next(run: Run, report: RunReport, ended_at: datetime, settings: PoolSettings) -> None:
    job = run.job
    job.exit_code = run.exit_code
    if run.outcome not in (Outcome.FAILED_TO_START, Outcome.LOST):
        job.failed_starts, job.avoided_nodes = 0, []
        job.cluster_id = job.cluster_id or run.cluster_id
    if (
        job.in_engine
        and not run.stop
        and run.outcome in (Outcome.FINISHED, Outcome.FAILED, Outcome.TIMED_OUT)
    ):
        job.in_engine = False  # if it is seen there again, its owner has requeued it, as a new job

    if final := _final_state(run, report):
        end_job(job, final[0], ended_at, note=final[1])
    elif run.stop in THEN_ON_HOLD:
        _requeue(job, note=run.error, state=Job.State.HELD)
    elif run.outcome == Outcome.FAILED:
        how = "" if run.exit_code is None else f"It exited with code {run.exit_code}."
        _after_failure(job, ended_at, f"{how} {run.error}".strip())
    elif run.outcome == Outcome.LOST and not job.resumable:
        _after_failure(job, ended_at, f"Its run was lost. {run.error}")
    elif run.outcome == Outcome.REQUEUED or AFTER_NOTICE.get(run.stop) == Outcome.PREEMPTED:
        if run.stop == Run.Stop.REPLACEMENT:
            keep_healthy_nodes(run)
        _requeue(job)
    else:
        _after_bad_start(run, ended_at, settings)


def _final_state(run: Run, report: RunReport) -> tuple[Job.State, str] | None:
    """The state that the job ends in and why, if no retry or requeue can follow."""
    job = run.job
    if run.outcome == Outcome.FINISHED:
        return Job.State.FINISHED, ""
    if run.stop == Run.Stop.CANCEL:
        return Job.State.CANCELLED, job.note
    if _was_cancelled_in_engine(run, report):
        return Job.State.CANCELLED, f"It was cancelled in {run.cluster}."
    if run.outcome == Outcome.TIMED_OUT and run.stop != Run.Stop.TIME_LIMIT:
        return Job.State.FAILED, f"It reached its time limit in {run.cluster}."
    if job.time_limit_s and (run.stop == Run.Stop.TIME_LIMIT or job.ran_s >= job.time_limit_s):
        return Job.State.FAILED, f"It reached its time limit of {format_duration(job.time_limit_s)}."
    if (run.outcome == Outcome.PREEMPTED or run.stop in THEN_ON_HOLD) and not job.resumable:
        return Job.State.PREEMPTED, f"It was preempted, and is not resumable. {run.error}".strip()
    return None


def _after_failure(job: Job, ended_at: datetime, note: str) -> None:
    if job.retries_used >= job.retries:
        end_job(job, Job.State.FAILED, ended_at, note=note)
        return
    job.retries_used += 1
    _requeue(job, attempt=job.retries_used, note=f"{note} This is retry {job.retries_used} of {job.retries}.")


def _after_bad_start(run: Run, ended_at: datetime, settings: PoolSettings) -> None:
    """A failed start or a lost run is not the job's doing, so it uses up none of the job's own retries."""
    job = run.job
    # A run that outlasted its slice did start well, whatever happened to it later.
    job.failed_starts = 1 if run.launched and run.length_s > job.slice_s else job.failed_starts + 1
    if run.was_kept_waiting:
        # On its own the engine would let the job wait for as long as it takes, so the portal tries on.
        job.failed_starts = min(job.failed_starts, settings.start_attempts + LONGEST_DOUBLING)
        if job.failed_starts == settings.start_attempts:
            text = f"{run.cluster} keeps {job} waiting, and the portal goes on trying. {run.error}"
            alert(text, link=job.get_absolute_url())
    elif job.failed_starts >= settings.start_attempts:
        note = f"It could not be run in {job.failed_starts} tries. {run.error}"
        end_job(job, Job.State.FAILED, ended_at, note=note)
        return
    if run.failed_node:
        avoid_nodes(job, [run.failed_node])
    # Kept nodes are idle, so a gang that has some does not back off.
    is_kept = run.outcome == Outcome.LOST and keep_healthy_nodes(run)
    _requeue(
        job, attempt=0 if is_kept else job.failed_starts, note=f"{run.get_outcome_display()}: {run.error}"
    )


def _requeue(job: Job, *, attempt: int = 0, note: str = "", state: Job.State = Job.State.WAITING) -> None:
    """Back to its old place. After a failure it backs off, so that others can start."""
    backoff = timedelta(seconds=min(FIRST_BACKOFF_S * 2**attempt // 2, LONGEST_BACKOFF_S))
    job.state, job.note, job.requeued_at = state, note, clock.now()
    job.not_before = job.requeued_at + backoff if attempt else None
    job.save()
