"""What the end of a run means for its job."""

import dataclasses
from collections.abc import Collection
from datetime import datetime, timedelta

from budgets.models import Revision
from budgets.services import charging
from gpuportal.core import clock
from gpuportal.core.lib.durations import format_duration
from gpuportal.core.models import Notification
from gpuportal.core.services.notifications import notify
from scheduling.backends.protocol import RunReport
from scheduling.cpu_jobs.reading import CpuPool
from scheduling.jobs.lifecycle import change_state
from scheduling.jobs.protection import protection_of
from scheduling.jobs.replacements import keep_healthy_nodes
from scheduling.jobs.waiting_for import WaitKind, WaitsFor
from scheduling.models import Job, PoolSettings, Run
from scheduling.monitoring.alerts import alert, alert_of_failed_gang
from scheduling.planner import largest_job
from scheduling.selectors.snapshots import Hardware

from . import lost_work, shutdowns
from .exit_codes import exit_meaning
from .outcomes import AFTER_NOTICE, outcome_of, thrown_away_since, was_cancelled_in_engine

Outcome = Run.Outcome

FIRST_BACKOFF_S = 5
LONGEST_BACKOFF_S = 600
LONGEST_DOUBLING = 8
# Nothing tells when an engine's reason to keep a job waiting is gone, so it is asked this often at least.
LONGEST_KEPT_WAITING_S = 120
# After these stops the job would only repeat the problem, so it is put on hold for its owner.
THEN_ON_HOLD = {Run.Stop.EMERGENCY, Run.Stop.PARKED}
REFUNDED_STOPS = {Run.Stop.EMERGENCY, Run.Stop.REPLACEMENT}
BAD_ENDS = (Outcome.FAILED, Outcome.LOST, Outcome.FAILED_TO_START)
QUESTION = "It exited with 0 after its notice, and no save was seen, so it may have stopped early."


def end_run(run: Run, report: RunReport, ended_at: datetime, settings: PoolSettings) -> None:
    run.ended_at, run.exit_code, run.needs_clean_up = ended_at, report.exit_code, True
    run.engine_error = run.engine_error or ("" if run.error else report.error)
    run.saved = bool(run.saved or run.saved_at) or report.saved
    run.outcome = outcome_of(run, report, settings)
    if shutdowns.is_unconfirmed(run):
        run.error = run.error or shutdowns.explanation(run)
    run.thrown_away_since = thrown_away_since(run, report)
    if run.outcome in BAD_ENDS:
        run.failed_node = run.failed_node or report.failed_node
    run.launched = run.outcome != Outcome.FAILED_TO_START
    run.save()
    run.holdings.update(released=True)

    if run.outcome == Outcome.FAILED_TO_START:
        charging.refund(run.pk, since=run.started_at, note="The run failed to start.")
    else:
        # A job that has to start again needs its whole time limit again, unless it chose to be spare.
        undone_s = run.thrown_away_s if run.job.funded or run.cpus else 0
        again_s = max(_refund_lost_slice(run, ended_at), undone_s)
        run.job.ran_s += run.length_s - (
            0 if run.outcome in (Outcome.FINISHED, Outcome.CANCELLED) else again_s
        )
    if run.thrown_away_since:
        Revision.note(run.job.pool_id, run.thrown_away_since)
    if run.is_gang and run.outcome in BAD_ENDS and not run.was_kept_waiting:
        alert_of_failed_gang(run)
    _learn_from(run)
    _decide_next(run, report, ended_at, settings)
    run.job.save()


def blame_hardware(run: Run, ended_at: datetime) -> None:
    """Reclassify a failed run as lost, when the report of a hardware fault arrives after the run's end."""
    job = run.job
    run.outcome = Outcome.LOST
    run.save()
    if not _was_stopped_with_refund(run, ended_at):
        job.ran_s -= _refund_lost_slice(run, ended_at)
    is_as_it_was_left = job.run_count == run.number and job.state in (Job.State.WAITING, Job.State.FAILED)
    # A job that was submitted to Slurm directly cannot be requeued: Slurm dropped it when it failed.
    if is_as_it_was_left and job.resumable and not (job.submission_id or job.was_retried):
        job.retries_used -= job.state == Job.State.WAITING
        _after_bad_start(run, ended_at, job.pool.settings)
    job.save()


def end_job(job: Job, state: Job.State, at: datetime, *, note: str = "", run: Run | None = None) -> None:
    change_state(job, state, at=at, note=note, run=run)
    if state in (Job.State.FAILED, Job.State.PREEMPTED):
        # One bug can fail a whole sweep. Jobs that were submitted again together have a message of their own.
        key = f"failed-sweep-{job.sweep_id}-{job.submitted_at:%s}" if job.sweep_id else ""
        others = f"If more of {job.sweep} fail, only its page says so." if key else ""
        _tell_owner(job, " ".join(filter(None, [f"{job} did not finish.", note, others])), key=key)


def avoid_nodes(job: Job, names: Collection[str]) -> None:
    """Keep the job's next runs off these nodes, if it fits on the other open ones. The caller saves it."""
    hardware = Hardware(job.pool)
    planned = hardware.job(job)
    excluded = planned.excluded_nodes.union(*(hardware.ids_by_name[name] for name in names))
    if job.gpus:
        in_service = [node for node in hardware.nodes if not node.draining]
        fits = largest_job(in_service, dataclasses.replace(planned, excluded_nodes=excluded)) >= job.gpus
    else:
        pool = CpuPool(job.pool)
        needs = dataclasses.replace(pool.needs_of(job), excluded_nodes=excluded)
        fits = any(host.is_open and host.suits(needs) for host in pool.empty_hosts())
    if fits:
        job.avoided_nodes = sorted({*job.avoided_nodes, *names})


def _refund_lost_slice(run: Run, ended_at: datetime) -> int:
    """Refund a slice that a node's failure or on-call has cut short, and return its seconds."""
    # Its slice was cut at its first notice, so nothing that happens in the grace bears on the refund.
    cut_at = min(run.noticed_at or ended_at, ended_at)
    if _was_stopped_with_refund(run, ended_at):
        note = "The run was stopped inside its slice."
    elif run.outcome == Outcome.LOST and not shutdowns.is_past_refunds(run):
        cut_at, note = ended_at, "The run was lost inside its slice."
    else:
        return 0
    if cut_at >= run.slice_ends_at:
        return 0
    if run.protection_s:
        since = min(run.saved_at or run.started_at, cut_at)
    else:
        # Extensions can keep a run inside its slice for days, but all that it stood to lose is one slice.
        since = max(run.started_at, cut_at - timedelta(seconds=run.job.slice_s or 0))
    charging.refund(run.pk, since=since, note=note)
    return clock.seconds_between(since, ended_at)


def _was_stopped_with_refund(run: Run, ended_at: datetime) -> bool:
    # A run may finish just before its notice and be reported after it. That notice stopped nothing.
    had_finished = run.outcome == Outcome.FINISHED and ended_at < (run.noticed_at or ended_at)
    return bool(REFUNDED_STOPS & run.stops) and not had_finished


def _learn_from(run: Run) -> None:
    job = run.job
    job.exit_code = run.exit_code
    if run.saved:
        job.has_saved, job.lost_run_s = True, 0
    if run.outcome not in (Outcome.FAILED_TO_START, Outcome.LOST):
        job.failed_starts, job.avoided_nodes = 0, []
        job.cluster_id = job.cluster_id or run.cluster_id
    if not run.stop and run.outcome in (Outcome.FINISHED, Outcome.FAILED, Outcome.TIMED_OUT):
        job.in_engine = False  # if it is seen there again, its owner has requeued it, as a new job


def _decide_next(run: Run, report: RunReport, ended_at: datetime, settings: PoolSettings) -> None:
    job = run.job
    if final := _final_state(run, report):
        end_job(job, final[0], ended_at, note=final[1], run=run)
    elif run.outcome == Outcome.UNCLEAR:
        job.waits_for = WaitsFor(WaitKind.ANSWER, str(run.number))
        _requeue(run, note=QUESTION, state=Job.State.HELD)
        _tell_owner(job, f"Did {job} finish? {QUESTION} It is on hold until you say so on its page.")
    elif THEN_ON_HOLD & run.stops:
        _requeue(run, note=run.error, state=Job.State.HELD)
    elif run.outcome == Outcome.FAILED:
        how = (
            ""
            if run.exit_code is None
            else f"It exited with code {run.exit_code}. {exit_meaning(run)}".strip()
        )
        _after_failure(run, ended_at, f"{how} {run.error}".strip())
    elif run.outcome == Outcome.LOST and not job.resumable:
        _after_failure(run, ended_at, f"Its run was lost. {run.error}".strip())
    elif shutdowns.keeps_happening(run):
        _requeue(run, note=shutdowns.ON_HOLD, state=Job.State.HELD)
        _tell_owner(job, f"{job} is on hold. {shutdowns.ON_HOLD}")
    elif run.outcome == Outcome.REQUEUED or AFTER_NOTICE.get(run.stop) == Outcome.PREEMPTED:
        if Run.Stop.REPLACEMENT in run.stops:
            keep_healthy_nodes(run)
        state, note = lost_work.after_preemption(run, settings)
        _requeue(run, note=note, state=state)
    else:
        _after_bad_start(run, ended_at, settings)


def _final_state(run: Run, report: RunReport) -> tuple[Job.State, str] | None:
    """The state that the job ends in and why, if no retry or requeue can follow."""
    job = run.job
    if run.outcome == Outcome.FINISHED:
        return Job.State.FINISHED, ""
    if Run.Stop.CANCEL in run.stops:
        return Job.State.CANCELLED, job.note
    if was_cancelled_in_engine(run, report):
        return Job.State.CANCELLED, f"It was cancelled in {run.cluster}."
    if run.outcome == Outcome.UNCLEAR:
        return None
    if run.outcome == Outcome.TIMED_OUT and run.stop != Run.Stop.TIME_LIMIT:
        return Job.State.FAILED, f"It reached its time limit in {run.cluster}."
    if job.time_limit_s and (run.stop == Run.Stop.TIME_LIMIT or job.ran_s >= job.time_limit_s):
        return Job.State.FAILED, f"It reached its time limit of {format_duration(job.time_limit_s)}."
    if (run.outcome == Outcome.PREEMPTED or THEN_ON_HOLD & run.stops) and not job.resumable:
        return Job.State.PREEMPTED, f"It was preempted, and is not resumable. {run.error}".strip()
    return None


def _after_failure(run: Run, ended_at: datetime, note: str) -> None:
    job = run.job
    if job.retries_used >= job.retries:
        end_job(job, Job.State.FAILED, ended_at, note=note, run=run)
        return
    job.retries_used += 1
    _requeue(run, attempt=job.retries_used, note=f"{note} This is retry {job.retries_used} of {job.retries}.")


def _after_bad_start(run: Run, ended_at: datetime, settings: PoolSettings) -> None:
    """A failed start or a lost run is not the job's doing, so it uses up none of the job's own retries."""
    job = run.job
    # A run that outlasted the time set aside for it started well, so the count of failed starts resets.
    started_well = run.launched and run.length_s > protection_of(job, settings.for_planner()).covered_s
    job.failed_starts = 1 if started_well else job.failed_starts + 1
    if run.was_kept_waiting:
        # The engine alone would let the job wait indefinitely, so keep retrying. The cap bounds the backoff.
        job.failed_starts = min(job.failed_starts, settings.start_attempts + LONGEST_DOUBLING)
        if job.failed_starts == settings.start_attempts:
            text = f"{run.cluster} keeps {job} waiting, and the portal goes on trying. {run.error}"
            alert(text.strip(), link=job.get_absolute_url(), private=run.engine_error)
    elif job.failed_starts >= settings.start_attempts:
        if job.is_open:
            note = f"It could not be run in {job.failed_starts} tries. {run.error}".strip()
            end_job(job, Job.State.FAILED, ended_at, note=note, run=run)
        return
    if run.failed_node:
        avoid_nodes(job, [run.failed_node])
    # A gang's healthy nodes sit idle while they are kept for it, so it retries without a backoff.
    is_kept = run.outcome == Outcome.LOST and keep_healthy_nodes(run)
    note = run.error if run.was_kept_waiting else f"{run.get_outcome_display()}. {run.error}".strip()
    _requeue(run, attempt=0 if is_kept else job.failed_starts, note=note)


def _requeue(run: Run, *, attempt: int = 0, note: str = "", state: Job.State = Job.State.WAITING) -> None:
    """Return the job to its place in the queue. With `attempt`, it backs off so that others can start."""
    longest_s = LONGEST_KEPT_WAITING_S if run.was_kept_waiting else LONGEST_BACKOFF_S
    job, backoff_s = run.job, min(FIRST_BACKOFF_S * 2**attempt // 2, longest_s)
    if job.state == state:
        job.note, job.engine_error = note, run.engine_error
    else:
        change_state(job, state, at=run.ended_at if job.is_open else None, note=note, run=run)
    job.requeued_at = clock.now()
    job.not_before = job.requeued_at + timedelta(seconds=backoff_s) if attempt else None


def _tell_owner(job: Job, text: str, *, key: str = "") -> None:
    link = job.get_absolute_url()
    notify([job.owner], Notification.Kind.JOB_FAILED, text, link=link, key=key, private=job.engine_error)
