"""Classifies how a run ended, so that a run that stopped early is not mistaken for a finished one."""

from datetime import datetime, timedelta

from gpuportal.job_spec import Signal
from scheduling.backends.protocol import Intervention, RunReport, RunState
from scheduling.models import PoolSettings, Run

Outcome = Run.Outcome

CLOCK_SKEW = timedelta(seconds=1)
AFTER_NOTICE: dict[str, Outcome] = {
    Run.Stop.PREEMPTION: Outcome.PREEMPTED,
    Run.Stop.DRILL: Outcome.PREEMPTED,
    Run.Stop.REPLACEMENT: Outcome.PREEMPTED,
    Run.Stop.EMERGENCY: Outcome.PREEMPTED,
    Run.Stop.PARKED: Outcome.PREEMPTED,
    Run.Stop.OWNER_GONE: Outcome.PREEMPTED,
    Run.Stop.CANCEL: Outcome.CANCELLED,
    Run.Stop.TIME_LIMIT: Outcome.TIMED_OUT,
}
THROUGH_THE_ENGINE = {
    Intervention.CANCELLED: Outcome.CANCELLED,
    Intervention.REQUEUED: Outcome.REQUEUED,
    Intervention.TIMED_OUT: Outcome.TIMED_OUT,
}


def outcome_of(run: Run, report: RunReport, settings: PoolSettings) -> Outcome:
    """Classify a run that has ended. Set `run.ended_at` and `run.saved` before calling this."""
    if report.state == RunState.FAILED_TO_START or run.stop == Run.Stop.FAILED_START:
        # On an engine a job can fake a failed start, so one that ran past the start deadline just failed.
        has_worked = not run.stop and run.engine_run and run.length_s > settings.start_deadline_s
        return Outcome.FAILED if has_worked else Outcome.FAILED_TO_START
    if report.state == RunState.LOST:
        return Outcome.LOST
    if was_cancelled_in_engine(run, report):
        return Outcome.CANCELLED
    if _was_noticed(run, report):
        return _after_notice(run, report)
    if report.intervention:
        return THROUGH_THE_ENGINE[report.intervention]
    if report.shut_down:
        return Outcome.FINISHED if report.wrote_done_file else Outcome.LOST
    if report.exit_code == 0:
        return Outcome.FINISHED
    return Outcome.LOST if run.had_fault else Outcome.FAILED


def thrown_away_since(run: Run, report: RunReport) -> datetime | None:
    """From when the work of a preempted run is lost. None if it was kept, as far as the portal can tell."""
    job = run.job
    if run.outcome != Outcome.PREEMPTED:
        return None
    if run.saved:
        was_cut_off = run.exit_code and run.saved_at and run.noticed_at and run.saved_at < run.noticed_at
        return run.saved_at if was_cut_off else None
    if job.says_resumable and _left_by_itself(run, report):
        return None  # it saves somewhere that the portal cannot see
    return None if run.saved is None and (job.has_saved or job.says_resumable) else run.started_at


def was_cancelled_in_engine(run: Run, report: RunReport) -> bool:
    """Whether someone other than the portal cancelled the run in its engine.

    The portal itself cancels a run that outlives its grace, or that cannot be requeued.
    """
    if report.intervention != Intervention.CANCELLED:
        return False
    return run.kill_at is None or (run.job.resumable and (run.ended_at or run.kill_at) < run.kill_at)


def needs_done_file(run: Run) -> bool:
    """Whether, after a notice, only the done file shows a finish, and an exit with 0 is not enough."""
    job = run.job
    # A resumable job that asked for no signal must be watching the notice file, so it may exit early.
    watches_the_file = job.says_resumable and job.notice_signal == Signal.NONE
    return bool(job.has_saved or run.saved or run.saved_at or watches_the_file)


def _after_notice(run: Run, report: RunReport) -> Outcome:
    """The outcome of a run that had its notice. An exit with 0 may be a finish, or an early stop."""
    job, stopped = run.job, AFTER_NOTICE[run.stop]
    if report.wrote_done_file:
        return Outcome.FINISHED
    if report.exit_code == 0 and not (report.intervention or run.saved or job.has_saved):
        if report.felt_signal is False and run.saved is False and not needs_done_file(run):
            return Outcome.FINISHED
        # UNCLEAR asks the owner. A job submitted to an engine cannot wait: its dependents are settled.
        if stopped == Outcome.PREEMPTED and not (job.says_resumable or job.submission_id):
            return Outcome.UNCLEAR
    return Outcome.TIMED_OUT if _had_used_engine_limit(run) else stopped


def _left_by_itself(run: Run, report: RunReport) -> bool:
    is_in_time = run.ended_at and run.kill_at and run.ended_at < run.kill_at
    return bool(is_in_time and (report.exit_code == 0 or report.intervention == Intervention.REQUEUED))


def _was_noticed(run: Run, report: RunReport) -> bool:
    if not (run.stop and run.noticed_at and run.ended_at):
        return False
    if report.noticed is None:
        return run.notice_sent and run.ended_at >= run.noticed_at - CLOCK_SKEW
    return report.noticed


def _had_used_engine_limit(run: Run) -> bool:
    """Whether the run had used up its engine time limit by its notice, and so really timed out."""
    if not (run.stop == Run.Stop.PREEMPTION and run.job.engine_limit_s and run.noticed_at):
        return False
    return run.noticed_at - run.started_at >= timedelta(seconds=run.job.engine_limit_s)
