"""Whoever changes a job holds the locks of all of its pools. So no two dispatchers can both start it."""

from collections.abc import Collection

from django.db.models import CharField, Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Concat

from budgets.locking import lock_pool, lock_pools_at_same_version
from budgets.models import Pool
from gpuportal.core.background import wake_dispatcher
from scheduling.models import Job, PoolList
from scheduling.models.pool_lists import pool_ids_of


def lock_for_cycle(pool_id: int, *, also: Collection[int] = ()) -> dict[int, Pool]:
    """Lock a pool and those that share an open job with it, in one query. Return them by id.

    A job that arrives meanwhile may have a pool that is not among them, and is left to the next cycle.
    """
    has_open_job = Exists(Job.objects.filter(pool_list=OuterRef("pk"), state__in=Job.OPEN))
    other = Concat(Value("/"), OuterRef("pk"), Value("/"), output_field=CharField())
    shared = PoolList.objects.filter(has_open_job, ids__contains=f"/{pool_id}/").filter(ids__contains=other)
    return lock_pools_at_same_version(Q(Exists(shared)) | Q(pk__in=[pool_id, *also]))


def lock_pools_of(job: Job) -> None:
    """Keep its dispatchers out until the transaction ends, and then wake them. Its list never changes."""
    for pool_id in sorted(job.pool_ids):
        wake_dispatcher(lock_pool(pool_id).pk)


def pools_of(jobs: QuerySet[Job]) -> set[int]:
    rows = jobs.values_list("pool", "pool_list").distinct()
    return {pool_id for row in rows for pool_id in pool_ids_of(*row)}
