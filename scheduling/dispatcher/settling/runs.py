"""Bringing runs and the ledger up to date with what the backends reported."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

from budgets.models import Pool, Revision
from budgets.services import charging
from gpuportal.core.lib.durations import format_duration
from scheduling.backends.protocol import Observation, RunReport, RunState
from scheduling.bookings import runs as booked_runs
from scheduling.dependencies.review import follow_rechecks, has_rechecks
from scheduling.dispatcher.error_isolation import end_plainly, isolating_errors
from scheduling.dispatcher.observing import ClusterReport
from scheduling.jobs.ending import lost_work
from scheduling.jobs.ending.endings import avoid_nodes, end_run
from scheduling.jobs.lifecycle import give_notice, put_off
from scheduling.models import PoolSettings, Run
from scheduling.selectors.rows import live_run_rows
from scheduling.selectors.snapshots import UNPLANNED_FIELDS

from .departed_owners import stop_jobs_of_departed_owners
from .funding import update_funding
from .gpu_assignment import assign_gpus

ALIVE = (RunState.STARTING, RunState.RUNNING)
# A start that is making progress is awaited past the pool's deadline, for this long in all.
LONGEST_START = timedelta(hours=1)
# Enough to tell whether a run has news, and when time alone will give it some.
LOOKED_AT = (
    *("pk", "key", "cluster_id", "engine_run", "launched", "started_at", "slice_ends_at"),
    *("kill_at", "notice_sent", "saved", "saved_at", "warned_unsaved"),
)
LOOKED_AT_OF_JOB = ("time_limit_s", "engine_limit_s", "ran_s", "has_saved", "resumable")


def settle_runs(pool: Pool, cluster_reports: Sequence[ClusterReport], now: datetime) -> datetime:
    """Settle runs and charges, and return the moment settled to. The rest of the cycle uses it as now."""
    settings = PoolSettings.objects.get(pool=pool)
    now = max(now, pool.settled_at)
    live, reports = _runs_with_news(pool, cluster_reports, now)
    newly_begun = [run for run, report in reports.items() if _has_newly_begun(run, report)]
    for run in newly_begun:
        with isolating_errors(run, "note the start of"):
            _note_beginning(run, reports[run], now)
    ended_at = {
        run.pk: min(max(report.ended_at or now, run.started_at), now).replace(microsecond=0)
        for run, report in reports.items()
        if report.state not in ALIVE
    }
    charging.settle(pool, now, ended=ended_at)

    taking_orders = {
        cluster_report.cluster.pk for cluster_report in cluster_reports if cluster_report.cluster.takes_orders
    }
    for run in live:
        if run.pk in ended_at:
            with isolating_errors(run, "end", instead=partial(end_plainly, run, ended_at[run.pk])):
                _note_forgotten_notice(run, reports[run], ended_at[run.pk])
                end_run(run, reports[run], ended_at[run.pk], settings)
        elif _needs_following(run, reports.get(run), now):
            with isolating_errors(run, "follow"):
                _follow(run, reports.get(run), settings, now, takes_orders=run.cluster_id in taking_orders)
    for run in newly_begun:
        if run.pk not in ended_at and reports[run].gpus:
            with isolating_errors(run, "note the GPUs of"):
                assign_gpus(run, reports[run].gpus, now)
    _follow_bookings(pool, now)
    update_funding(pool, settings.for_planner(), now)
    if cluster_reports and has_rechecks(pool.pk):
        with isolating_errors(cluster_reports[0].cluster, "unblock the jobs of"):
            follow_rechecks(pool.pk, now)
    stop_jobs_of_departed_owners(pool, now)
    return now


def _follow_bookings(pool: Pool, now: datetime) -> None:
    for stretch in booked_runs.stretches_to_follow(pool, now):
        with isolating_errors(stretch.run, "follow the booking of"):
            booked_runs.follow(stretch, pool, now)


def _runs_with_news(
    pool: Pool, cluster_reports: Sequence[ClusterReport], now: datetime
) -> tuple[list[Run], dict[Run, RunReport]]:
    """Return the few live runs that have begun, ended or need following, and their reports."""
    observations = {each.cluster.pk: each.observation for each in cluster_reports}
    news = {}
    for row in live_run_rows(pool.pk, LOOKED_AT, of_job=LOOKED_AT_OF_JOB):
        report = _report_of(row, observations.get(row.cluster_id))
        has_begun_or_ended = report and (report.state not in ALIVE or _has_newly_begun(row, report))
        if has_begun_or_ended or _needs_following(row, report, now):
            news[row.pk] = report
    whole = Run.objects.filter(pk__in=news).select_related("job").order_by("id")
    runs = list(whole.defer(*(f"job__{field}" for field in UNPLANNED_FIELDS)))
    return runs, {run: report for run in runs if (report := news[run.pk])}


def _report_of(run: Run, observation: Observation | None) -> RunReport | None:
    """A run has none if its cluster did not answer, or has not launched it."""
    if observation is None:
        return None
    if run.key in observation.runs:
        return observation.runs[run.key]
    if run.launched:
        return RunReport(RunState.LOST, error="Its cluster no longer knows of it.")
    if run.notice_sent:
        return RunReport(RunState.FAILED_TO_START, error="Stopped before it started.")
    return None


def _has_newly_begun(run: Run, report: RunReport) -> bool:
    is_known = run.engine_run if report.engine_run else run.launched
    return report.started_at is not None and not is_known


def _note_beginning(run: Run, report: RunReport, now: datetime) -> None:
    """Move the run's start to when the backend says it began. The slice and the charge count from then."""
    began_at = (report.started_at or now).replace(microsecond=0)
    delay = min(max(began_at, run.started_at), now) - run.started_at
    Revision.note(run.job.pool_id, run.started_at)
    run.engine_run, run.log_path = report.engine_run, report.log_path
    run.started_at += delay
    if not (run.booking and run.slice_ends_at <= run.booking.ends_at):
        run.slice_ends_at += delay
    run.save(update_fields=["engine_run", "log_path", "started_at", "slice_ends_at"])
    if delay:
        charging.begin_later(run.pk, at=run.started_at, by=delay)
    if delay and run.booking_id:
        booked_runs.begin_later(run)


def _note_forgotten_notice(run: Run, report: RunReport, ended_at: datetime) -> None:
    """Record a notice that a database restore lost, so that an exit with 0 is not taken for a finish."""
    if report.noticed and not (run.stop or report.intervention):
        note = "It had a notice that the portal has no record of, as after a restore."
        give_notice(run, Run.Stop.PREEMPTION, now=ended_at, note=note)


def _needs_following(run: Run, report: RunReport | None, now: datetime) -> bool:
    """Whether `_follow` has work to do for this run. Usually not, and this check makes no query."""
    if report and report.saved and not run.saved:
        return True
    if run.kill_at:
        return not (run.notice_sent and run.launched)
    return not run.launched or _has_reached_time_limit(run, now) or lost_work.needs_warning(run, now)


def time_limit_at(run: Run) -> datetime | None:
    """None too while it is starting, which its time limit does not count."""
    job = run.job
    if not (job.time_limit_s and run.launched):
        return None
    return run.started_at + timedelta(seconds=job.time_limit_s - job.ran_s)


def start_overdue_at(run: Run, settings: PoolSettings) -> datetime:
    """The first second past the pool's deadline for starting."""
    return run.started_at + timedelta(seconds=settings.start_deadline_s + 1)


def _has_reached_time_limit(run: Run, now: datetime) -> bool:
    limit_at = time_limit_at(run)
    return limit_at is not None and limit_at <= now


def _follow(
    run: Run, report: RunReport | None, settings: PoolSettings, now: datetime, *, takes_orders: bool
) -> None:
    """Note that a live run has launched or saved, and stop it if it is past a deadline."""
    job = run.job
    if report:
        _note_progress(run, report)

    if run.kill_at and run.noticed_at:
        if not run.notice_sent:
            # The notice is late, so its grace starts now.
            run.noticed_at, run.kill_at = now, now + (run.kill_at - run.noticed_at)
            run.save(update_fields=["noticed_at", "kill_at"])
    elif not run.launched and report and report.held_back_by and takes_orders:
        put_off(run, report.held_back_by, now)
        avoid_nodes(job, [report.failed_node] if report.failed_node else [])
        job.save(update_fields=["avoided_nodes"])
    elif not run.launched and start_overdue_at(run, settings) <= now:
        # Only a cluster that answers can show that the run did not start.
        if takes_orders and not (report and report.is_progressing and now < run.started_at + LONGEST_START):
            _stop_late_start(run, report or RunReport(RunState.STARTING), settings, now)
    elif _has_reached_time_limit(run, now):
        give_notice(run, Run.Stop.TIME_LIMIT)
    elif lost_work.needs_warning(run, now):
        lost_work.warn(run)


def _note_progress(run: Run, report: RunReport) -> None:
    if report.saved and not run.saved:
        run.saved = True
        run.save(update_fields=["saved"])
    if report.state == RunState.RUNNING and not run.launched:
        _note_launch(run)
    if report.state == RunState.STARTING and report.error != run.awaited:
        run.awaited = report.error
        run.save(update_fields=["awaited"])


def _note_launch(run: Run) -> None:
    run.launched = True
    run.save(update_fields=["launched"])
    if run.job.cluster_id is None:
        run.job.cluster_id = run.cluster_id
        run.job.save(update_fields=["cluster"])


def _stop_late_start(run: Run, report: RunReport, settings: PoolSettings, now: datetime) -> None:
    waited_s = max(settings.start_deadline_s, LONGEST_START.seconds if report.is_progressing else 0)
    run.error = f"It had not started after {format_duration(waited_s)}."
    run.engine_error, run.was_kept_waiting = report.error, report.is_kept_waiting
    run.save(update_fields=["engine_error", "was_kept_waiting"])
    give_notice(run, Run.Stop.FAILED_START, now=now, kill_at=now, note=run.error)
    avoid_nodes(run.job, [report.failed_node] if report.failed_node else [node.name for node in run.nodes()])
    run.job.save(update_fields=["avoided_nodes"])
