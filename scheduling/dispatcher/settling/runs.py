"""Bringing runs and the ledger up to date with what the backends reported."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from django.db.models import Exists, OuterRef, Q

from budgets.models import Membership, Pool, Revision
from budgets.services import charging
from gpuportal.core import clock
from gpuportal.core.durations import format_duration
from scheduling.backends.protocol import RunReport, RunState
from scheduling.endings import avoid_nodes, end_job, end_run
from scheduling.models import Job, PoolSettings, Run
from scheduling.snapshots import UNPLANNED_FIELDS

from .containing import contained, end_plainly
from .funding import update_funding
from .inventory import Sighting
from .seating import seat

ALIVE = (RunState.STARTING, RunState.RUNNING)


def settle_runs(pool: Pool, sightings: Sequence[Sighting], now: datetime) -> datetime:
    """Return the moment that everything is now settled to, which the rest of the cycle takes as now."""
    settings = PoolSettings.objects.get(pool=pool)
    runs = Run.objects.live().filter(cluster__pool=pool).select_related("job")
    live = list(runs.defer(*(f"job__{field}" for field in UNPLANNED_FIELDS)).order_by("id"))
    reports = _reports(live, sightings)

    now = max(now, pool.settled_at)
    newly_begun = [run for run, report in reports.items() if _has_newly_begun(run, report)]
    for run in newly_begun:
        with contained(run, "note the start of"):
            _note_beginning(run, reports[run], now)
    ended_at = {
        run.pk: min(max(report.ended_at or now, run.started_at), now).replace(microsecond=0)
        for run, report in reports.items()
        if report.state not in ALIVE
    }
    charging.settle(pool, now, ended=ended_at)

    going_on = [run for run in live if run.pk not in ended_at]
    taking_orders = {sighting.cluster.pk for sighting in sightings if sighting.cluster.takes_orders}
    for run in live:
        if run.pk in ended_at:
            with contained(run, "end", instead=partial(end_plainly, run, ended_at[run.pk])):
                end_run(run, reports[run], ended_at[run.pk], settings)
        elif _needs_following(run, now):
            with contained(run, "follow"):
                _follow(run, reports.get(run), settings, now, takes_orders=run.cluster_id in taking_orders)
    for run in newly_begun:
        if run.pk not in ended_at and reports[run].gpus:
            with contained(run, "note the GPUs of"):
                seat(run, reports[run].gpus, now)
    update_funding(pool, going_on, now)
    _cancel_orphans(pool, now)
    return now


def _reports(runs: Sequence[Run], sightings: Sequence[Sighting]) -> dict[Run, RunReport]:
    """No report means no news: the cluster did not answer, or has not been given the run yet."""
    observations = {sighting.cluster.pk: sighting.observation for sighting in sightings}
    reports = {}
    for run in runs:
        observation = observations.get(run.cluster_id)
        if observation and run.key in observation.runs:
            reports[run] = observation.runs[run.key]
        elif observation and run.launched:
            reports[run] = RunReport(RunState.LOST, error="Its cluster no longer knows of it.")
        elif observation and run.notice_sent:
            reports[run] = RunReport(RunState.FAILED_TO_START, error="Stopped before it started.")
    return reports


def _has_newly_begun(run: Run, report: RunReport) -> bool:
    is_known = run.engine_run if report.engine_run else run.launched
    return report.started_at is not None and not is_known


def _note_beginning(run: Run, report: RunReport, now: datetime) -> None:
    """Take over the backend's own record of the start. The slice and the charge count from then."""
    began_at = (report.started_at or now).replace(microsecond=0)
    delay = min(max(began_at, run.started_at), now) - run.started_at
    Revision.note(run.job.pool_id, run.started_at)
    run.engine_run, run.log_path = report.engine_run, report.log_path
    run.started_at, run.slice_ends_at = run.started_at + delay, run.slice_ends_at + delay
    run.save(update_fields=["engine_run", "log_path", "started_at", "slice_ends_at"])
    if delay:
        charging.begin_later(run.pk, at=run.started_at, slice_ends_at=run.slice_ends_at)


def _needs_following(run: Run, now: datetime) -> bool:
    """Most runs, in most cycles, do not. They then cost no query."""
    if run.kill_at:
        return not (run.notice_sent and run.launched)
    return not run.launched or _has_reached_time_limit(run, now)


def _has_reached_time_limit(run: Run, now: datetime) -> bool:
    limit_s = run.job.time_limit_s
    return bool(limit_s and run.job.ran_s + clock.seconds_between(run.started_at, now) >= limit_s)


def _follow(
    run: Run, report: RunReport | None, settings: PoolSettings, now: datetime, *, takes_orders: bool
) -> None:
    """Note that a live run has launched, and stop it if it is past a deadline."""
    job = run.job
    if report and report.state == RunState.RUNNING and not run.launched:
        run.launched = True
        run.save(update_fields=["launched"])
        if job.cluster_id is None:
            job.cluster_id = run.cluster_id
            job.save(update_fields=["cluster"])

    length_s = clock.seconds_between(run.started_at, now)
    if run.kill_at and run.noticed_at:
        if not run.notice_sent:
            # The notice is late, so its grace starts now.
            run.noticed_at, run.kill_at = now, now + (run.kill_at - run.noticed_at)
            run.save(update_fields=["noticed_at", "kill_at"])
    elif not run.launched and length_s > settings.start_deadline_s:
        # Only a cluster that answers can show that the run did not start.
        if takes_orders:
            _stop_late_start(run, report or RunReport(RunState.STARTING), settings, now)
    elif _has_reached_time_limit(run, now):
        run.give_notice_now(Run.Stop.TIME_LIMIT)


def _stop_late_start(run: Run, report: RunReport, settings: PoolSettings, now: datetime) -> None:
    run.error = (
        f"It had not started after {format_duration(settings.start_deadline_s)}. {report.error}".strip()
    )
    run.was_kept_waiting = report.is_kept_waiting
    run.save(update_fields=["was_kept_waiting"])
    run.give_notice(Run.Stop.FAILED_START, now=now, kill_at=now)
    avoid_nodes(run.job, [report.failed_node] if report.failed_node else [node.name for node in run.nodes()])
    run.job.save(update_fields=["avoided_nodes"])


def _cancel_orphans(pool: Pool, now: datetime) -> None:
    """Nobody goes on spending a project's hours after leaving it. A running slice is still honoured."""
    is_member = Exists(Membership.objects.filter(account=OuterRef("project"), user=OuterRef("owner")))
    orphaned = Q(project__archived_at__isnull=False) | Q(owner__is_active=False) | ~is_member
    for job in Job.objects.filter(orphaned, pool=pool, state__in=Job.OPEN).select_related("project"):
        with contained(job, "cancel"):
            _cancel_orphan(job, now)


def _cancel_orphan(job: Job, now: datetime) -> None:
    job.note = "Its project was archived." if job.project.archived_at else "Its owner has left the project."
    if job.is_queued:
        end_job(job, Job.State.CANCELLED, now, note=job.note)
    elif run := job.runs.live().filter(slice_ends_at__lte=now).exclude(stop=Run.Stop.CANCEL).first():
        job.save(update_fields=["note"])
        run.give_notice_now(Run.Stop.CANCEL)
