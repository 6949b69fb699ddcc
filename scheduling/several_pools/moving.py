"""Making a pool the `pool` of a job that has several. Only that one keeps GPUs for it, or runs it."""

from datetime import datetime

from django.db.models import Value
from django.db.models.functions import Greatest

from budgets.models import Pool
from gpuportal.core.changes import assign
from scheduling.models import Demand, Job, Node, Replacement, Reservation
from scheduling.planner.decisions import Decisions


def take_jobs_won(pool: Pool, decisions: Decisions, now: datetime) -> None:
    """Call this before the decisions are recorded."""
    starts = {start.job: start.placement for start in decisions.starts}
    placements = {each.job: each.placement for each in decisions.reservations} | starts
    won = Job.objects.filter(pk__in=placements, state=Job.State.WAITING, pool_list__isnull=False)
    for job in won:
        if job.pool_id != pool.pk or job.pk in starts:
            move_to(job, pool, Node.objects.get(pk=next(iter(placements[job.pk]))).cluster_id, now)


def move_to(job: Job, pool: Pool, cluster_id: int, now: datetime) -> None:
    """Hold the locks of all of its pools."""
    if not job.pool_list_id:
        return
    if job.pool_id != pool.pk:
        Reservation.objects.filter(job=job).delete()
        Replacement.objects.filter(job=job).delete()
        _move_demand(job, pool, now)
    # Once it has a cluster, that is always one of its pool's.
    fields = job.terms_in(pool.pk) | {"pool_id": pool.pk, "cluster_id": job.cluster_id and cluster_id}
    job.save(update_fields=assign(job, fields, allowed=fields))


def _move_demand(job: Job, pool: Pool, now: datetime) -> None:
    Demand.objects.open().filter(job=job).update(ends_at=Greatest("starts_at", Value(now)))
    if job.funded:
        Demand.objects.create(job=job, pool=pool, lineage=job.project.lineage, gpus=job.gpus, starts_at=now)
