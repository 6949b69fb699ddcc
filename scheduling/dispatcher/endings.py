"""What the end of a run means for its job."""

import dataclasses
from collections.abc import Collection
from datetime import datetime, timedelta

from budgets.services import charging
from gpuportal.core import clock
from gpuportal.core.durations import format_duration
from gpuportal.core.models import Notification
from gpuportal.core.notifications import notify
from scheduling.backends.protocol import Intervention, RunReport, RunState
from scheduling.models import Job, PoolSettings, Run
from scheduling.planner import largest_job
from scheduling.snapshots import Hardware

Outcome = Run.Outcome

FIRST_BACKOFF_S = 5
LONGEST_BACKOFF_S = 600
CLOCK_SKEW = timedelta(seconds=1)
AFTER_NOTICE = {
    Run.Stop.PREEMPTION: Outcome.PREEMPTED,
    Run.Stop.DRILL: Outcome.PREEMPTED,
    Run.Stop.CANCEL: Outcome.CANCELLED,
    Run.Stop.TIME_LIMIT: Outcome.TIMED_OUT,
}
THROUGH_THE_ENGINE = {
    Intervention.CANCELLED: Outcome.CANCELLED,
    Intervention.REQUEUED: Outcome.REQUEUED,
    Intervention.TIMED_OUT: Outcome.TIMED_OUT,
}


def end_run(run: Run, report: RunReport, ended_at: datetime, settings: PoolSettings) -> None:
    run.ended_at, run.exit_code, run.needs_clean_up = ended_at, report.exit_code, True
    run.outcome = _outcome(run, report, settings)
    run.error, run.saved = run.error or report.error, report.saved
    run.launched = run.outcome != Outcome.FAILED_TO_START
    run.save()
    run.holdings.update(released=True)

    if run.outcome == Outcome.FAILED_TO_START:
        charging.refund(run.pk, since=run.started_at, note="The run failed to start.")
    elif run.outcome == Outcome.LOST and ended_at < run.slice_ends_at:
        # Extensions can keep a run inside its slice for days, but all that it stood to lose is one slice.
        since = max(run.started_at, ended_at - timedelta(seconds=run.job.slice_s))
        charging.refund(run.pk, since=since, note="The run was lost inside its slice.")
        run.job.ran_s += clock.seconds_between(run.started_at, since)
    else:
        run.job.ran_s += run.length_s
    _decide_next(run, report, ended_at, settings)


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
        return Outcome.FINISHED if report.wrote_done_file else AFTER_NOTICE[Run.Stop(run.stop)]
    if report.intervention:
        return THROUGH_THE_ENGINE[report.intervention]
    return Outcome.FINISHED if report.exit_code == 0 else Outcome.FAILED


def _was_noticed(run: Run, report: RunReport) -> bool:
    if not (run.stop and run.noticed_at and run.ended_at):
        return False
    if report.noticed is None:
        return run.notice_sent and run.ended_at >= run.noticed_at - CLOCK_SKEW
    return report.noticed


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
    elif run.outcome == Outcome.FAILED:
        how = "" if run.exit_code is None else f"It exited with code {run.exit_code}."
        _after_failure(job, ended_at, f"{how} {run.error}".strip())
    elif run.outcome == Outcome.LOST and not job.resumable:
        _after_failure(job, ended_at, f"Its run was lost. {run.error}")
    elif run.outcome in (Outcome.PREEMPTED, Outcome.REQUEUED) or run.stop in (
        Run.Stop.PREEMPTION,
        Run.Stop.DRILL,
    ):
        _requeue(job)
    else:
        _after_bad_start(run, report.failed_node, ended_at, settings)


def _final_state(run: Run, report: RunReport) -> tuple[Job.State, str] | None:
    """The state that the job ends in and why, if no retry or requeue can follow."""
    job = run.job
    if run.outcome == Outcome.FINISHED:
        return Job.State.FINISHED, ""
    if run.stop == Run.Stop.CANCEL:
        return Job.State.CANCELLED, job.note
    if _was_cancelled_in_engine(run, report):
        return Job.State.CANCELLED, f"It was cancelled in {run.cluster}."
    if report.intervention == Intervention.TIMED_OUT and not run.stop:
        return Job.State.FAILED, f"It reached its time limit in {run.cluster}."
    if job.time_limit_s and (run.stop == Run.Stop.TIME_LIMIT or job.ran_s >= job.time_limit_s):
        return Job.State.FAILED, f"It reached its time limit of {format_duration(job.time_limit_s)}."
    if run.outcome == Outcome.PREEMPTED and not job.resumable:
        return Job.State.PREEMPTED, "It was preempted, and is not resumable."
    return None


def _after_failure(job: Job, ended_at: datetime, note: str) -> None:
    if job.retries_used >= job.retries:
        end_job(job, Job.State.FAILED, ended_at, note=note)
        return
    job.retries_used += 1
    _requeue(job, attempt=job.retries_used, note=f"{note} This is retry {job.retries_used} of {job.retries}.")


def _after_bad_start(run: Run, failed_node: str, ended_at: datetime, settings: PoolSettings) -> None:
    """A failed start or a lost run is not the job's doing, so it uses up none of the job's own retries."""
    job = run.job
    # A run that outlasted its slice did start well, whatever happened to it later.
    job.failed_starts = 1 if run.launched and run.length_s > job.slice_s else job.failed_starts + 1
    if job.failed_starts >= settings.start_attempts:
        note = f"It could not be run in {job.failed_starts} tries. {run.error}"
        end_job(job, Job.State.FAILED, ended_at, note=note)
        return
    if failed_node:
        avoid_nodes(job, [failed_node])
    _requeue(job, attempt=job.failed_starts, note=f"{run.get_outcome_display()}: {run.error}")


def _requeue(job: Job, *, attempt: int = 0, note: str = "") -> None:
    """Back to its old place. After a failure it backs off, so that others can start."""
    backoff = timedelta(seconds=min(FIRST_BACKOFF_S * 2**attempt // 2, LONGEST_BACKOFF_S))
    job.state, job.note, job.requeued_at = Job.State.WAITING, note, clock.now()
    job.not_before = job.requeued_at + backoff if attempt else None
    job.save()
