"""Runs that an engine started by itself in a governed queue, as it does after a hand-back.

They become runs like any other, and are charged from the engine's own record of their start.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from budgets.purses import load_purses
from budgets.services import charging
from gpuportal.core.errors import Refused
from scheduling.backends.protocol import OutsideReport, RunReport
from scheduling.endings import end_run
from scheduling.models import Cluster, Job, Run
from scheduling.services.adoption import Adopter

from .seating import seat


def adopt_runs(cluster: Cluster, reports: Sequence[OutsideReport], now: datetime) -> list[OutsideReport]:
    """Return those that stay outside work."""
    adopter = Adopter(cluster, [report.submission for report in reports if report.submission])
    outside = []
    for report in sorted(reports, key=lambda report: report.started_at or now):
        if report.run and (job := _job_of(report, cluster, adopter, now)):
            _record(job, cluster, report, report.run, now)
        else:
            outside.append(report)
    return outside


def _job_of(report: OutsideReport, cluster: Cluster, adopter: Adopter, now: datetime) -> Job | None:
    submission, since = report.submission, cluster.governed_since
    if not (submission and since and report.started_at and report.started_at >= since):
        return None
    if job := cluster.jobs.filter(submission_id=submission.id, in_engine=True).first():
        return None if job.state == Job.State.RUNNING else job
    try:
        return adopter.adopt(submission, now, has_started=True)
    except Refused:
        return None


def _record(job: Job, cluster: Cluster, work: OutsideReport, report: RunReport, now: datetime) -> None:
    started_at = min(work.started_at or now, now)
    ended_at = work.ended_at and min(max(work.ended_at, started_at), now)
    was_cancelled = not job.is_open
    job.state, job.run_count, job.gpus, job.ended_at = Job.State.RUNNING, job.run_count + 1, work.gpus, None
    job.save()

    node_ids = cluster.nodes.filter(name__in=work.nodes).order_by("id").values_list("id", flat=True)
    each, left_over = divmod(work.gpus, len(work.nodes))
    run = Run.objects.create(
        job=job,
        number=job.run_count,
        key=f"{job.key}-{job.run_count}",
        cluster=cluster,
        unix_account=work.owner,
        placement=[[node_id, each + (rank < left_over)] for rank, node_id in enumerate(node_ids)],
        started_at=started_at,
        slice_ends_at=started_at + timedelta(seconds=job.slice_s if job.funded else 0),
        funded=False,
        launched=True,
        engine_run=work.key,
        log_path=report.log_path,
    )
    if job.funded:
        _charge(run, until=ended_at or now, goes_on=ended_at is None)
    if was_cancelled:
        run.give_notice_now(Run.Stop.CANCEL)
    if ended_at:
        end_run(run, report, ended_at, job.pool.settings)
    else:
        seat(run, report.gpus, now)


def _charge(run: Run, *, until: datetime, goes_on: bool) -> None:
    job, pool = run.job, run.cluster.pool
    payment: dict[str, Any] = {
        "project": job.project,
        "run_id": run.pk,
        "user_id": job.owner_id,
        "gpus": job.gpus,
    }
    run.funded = charging.charge_afterwards(pool, since=run.started_at, until=until, **payment) > 0
    if goes_on:
        purse = load_purses(pool, pool.settled_at, project=job.project)[job.project_id]
        rest_of_slice_s = max(0, int((run.slice_ends_at - until).total_seconds()))
        run.funded = purse.free_balance >= job.gpus * max(1, rest_of_slice_s + job.grace_s)
        if run.funded:
            charging.start_charging(purse, slice_ends_at=run.slice_ends_at, grace_s=job.grace_s, **payment)
        else:
            run.slice_ends_at = run.started_at
    run.save(update_fields=["funded", "slice_ends_at"])
