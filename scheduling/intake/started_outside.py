"""Runs that an engine started by itself in a governed queue, as it does after a hand-back.

They become runs like any other, and are charged from the engine's own record of their start.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from budgets.accounting.funds import load_funds
from budgets.services import charging
from gpuportal.core.errors import Refused
from scheduling.backends.protocol import OutsideReport, RunReport
from scheduling.dispatcher.settling.gpu_assignment import assign_gpus
from scheduling.intake.adoption import Adopter
from scheduling.jobs.ending.endings import end_run
from scheduling.jobs.lifecycle import change_state, give_notice
from scheduling.models import Cluster, Job, Run
from scheduling.models.keys import new_run_key
from scheduling.several_pools.moving import move_to


def adopt_runs(cluster: Cluster, reports: Sequence[OutsideReport], now: datetime) -> list[OutsideReport]:
    """Turn the runs that the engine started into the portal's. Return the reports that stay outside work."""
    adopter = Adopter(cluster, [report.submission for report in reports if report.submission])
    outside = []
    for report in sorted(reports, key=lambda report: report.started_at or now):
        if report.run and (job := _job_of(report, cluster, adopter, now)):
            record_run(job, cluster, report, report.run, now)
        else:
            outside.append(report)
    return outside


def _job_of(report: OutsideReport, cluster: Cluster, adopter: Adopter, now: datetime) -> Job | None:
    submission, since = report.submission, cluster.governed_since
    if not (submission and since and report.started_at and report.started_at >= since):
        return None
    jobs = Job.objects.filter(cluster__in=adopter.queues.clusters_of(submission), in_engine=True)
    if job := jobs.filter(submission_id=submission.id).first():
        # One that has finished is still there only if the engine forgot that: see forgetting.py.
        if job.state in (Job.State.RUNNING, Job.State.FINISHED) or not submission.stamp.fits(
            job.submission_stamp
        ):
            return None
        job.submission_stamp = str(submission.stamp)
        move_to(job, cluster.pool, cluster.pk, now)
        return job
    try:
        return adopter.adopt(submission, now, has_started=True)
    except Refused:
        return None


def record_run(
    job: Job, cluster: Cluster, work: OutsideReport, report: RunReport, now: datetime, **known: Any
) -> None:
    """`known` has those of the run's fields that the portal chose beforehand."""
    started_at = min(work.started_at or now, now)
    ended_at = work.ended_at and min(max(work.ended_at, started_at), now)
    was_cancelled, note, protection = not job.is_open, job.note, job.protection
    job.run_count, job.gpus = job.run_count + 1, work.gpus
    job.save()

    id_of = dict(cluster.nodes.filter(name__in=work.nodes).values_list("name", "id"))
    node_ids = [id_of[name] for name in work.nodes if name in id_of]
    each, left_over = divmod(work.gpus, len(work.nodes))
    placement = [[node_id, each + (rank < left_over)] for rank, node_id in enumerate(node_ids)]
    run = Run.objects.create(
        **{"key": new_run_key(job.key), "placement": placement} | known,
        job=job,
        number=job.run_count,
        cluster=cluster,
        unix_account=work.owner,
        started_at=started_at,
        slice_ends_at=started_at + timedelta(seconds=protection.seconds if job.funded else 0),
        protection_s=protection.seconds if protection.is_uninterrupted and job.funded else None,
        funded=False,
        launched=True,
        engine_run=work.key,
        log_path=report.log_path,
    )
    change_state(job, Job.State.RUNNING, at=started_at, note=note if was_cancelled else "", run=run)
    if job.funded:
        _charge(run, until=ended_at or now, goes_on=ended_at is None)
    if was_cancelled:
        give_notice(run, Run.Stop.CANCEL, note=note)
    if ended_at:
        end_run(run, report, ended_at, job.pool.settings)
    else:
        assign_gpus(run, report.gpus, now)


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
        project_funds = load_funds(pool, pool.settled_at, project=job.project)[job.project_id]
        covered_until = run.started_at + timedelta(seconds=job.protection.covered_s)
        rest_of_slice_s = max(0, int((covered_until - until).total_seconds()))
        run.funded = project_funds.free_balance >= job.gpus * max(1, rest_of_slice_s + job.grace_s)
        if run.funded:
            charging.start_charging(
                project_funds, slice_ends_at=covered_until, grace_s=job.grace_s, **payment
            )
        else:
            run.slice_ends_at = run.started_at
    run.save(update_fields=["funded", "slice_ends_at"])
