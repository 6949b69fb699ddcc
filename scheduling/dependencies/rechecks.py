"""Leaving word for the dispatchers of the jobs that a change may unblock.

A child may be in another pool than its parent. Word is only ever inserted, so that pool is not locked.
"""

from collections.abc import Collection, Sequence

from django.db.models import BigIntegerField, CharField, Exists, OuterRef, Subquery
from django.db.models.functions import Coalesce

from budgets.models import raise_version
from gpuportal.core.background import wake_dispatcher
from scheduling.models import Dependency, Job, Recheck, Sweep
from scheduling.models.pool_lists import pool_ids_of

from .refs import Ref, naming

_REQUEUE = (Job.State.RUNNING, Job.State.WAITING)


def note_change_of_state(jobs: Sequence[Job], new: Job.State) -> None:
    """Call this once the new state is stored, while the objects still have the old one."""
    ended_or_revived = [job for job in jobs if job.is_open != (new in Job.OPEN)]
    changed = [job for job in jobs if Job.State.HELD in (job.state, new)] + ended_or_revived
    # A job that was preempted has to wait, if its sweep's limit was lowered while it ran.
    requeued = [job for job in jobs if job.sweep_id and (job.state, new) == _REQUEUE]
    if not (changed or requeued):
        return
    parents = {Ref(job.first_try_or_own_id) for job in changed}
    pools_of_sweeps = {job.sweep_id: job.pool_ids for job in changed + requeued if job.sweep_id}
    sweeps = Sweep.objects.filter(pk__in=pools_of_sweeps).annotate(
        is_open=Exists(Job.objects.filter(sweep=OuterRef("pk"), state__in=Job.OPEN))
    )
    is_revival = bool(ended_or_revived) and new in Job.OPEN
    limited: set[tuple[int, Ref]] = set()
    for sweep_id, max_running, is_open in sweeps.values_list("id", "max_running", "is_open"):
        ref = Ref(sweep_id, is_sweep=True)
        # Only its last end matters to a sweep's children, however many it has.
        if is_revival or not is_open:
            parents.add(ref)
        if max_running and is_open:
            limited.update((pool_id, ref) for pool_id in pools_of_sweeps[sweep_id])
    _leave_word(limited | _children_of(parents))


def recheck_children_of(parents: Collection[Ref]) -> None:
    _leave_word(_children_of(parents))


def _children_of(parents: Collection[Ref]) -> set[tuple[int, Ref]]:
    """Once for each pool. Those that have ended count too, since one may be submitted again just now."""
    members = Job.objects.filter(sweep=OuterRef("sweep"))
    waiting = Dependency.objects.filter(naming(parents, prefix="parent_"), is_waived=False)
    rows = waiting.values_list(
        "job",
        "sweep",
        Coalesce("job__pool", Subquery(members.values("pool")[:1]), output_field=BigIntegerField()),
        Coalesce("job__pool_list", Subquery(members.values("pool_list")[:1]), output_field=CharField()),
    )
    return {
        (pool_id, Ref.of(job_id, sweep_id))
        for job_id, sweep_id, *pools in rows
        for pool_id in pool_ids_of(*pools)
    }


def _leave_word(children: Collection[tuple[int, Ref]]) -> None:
    Recheck.objects.bulk_create(Recheck(pool_id=pool_id, ref=str(ref)) for pool_id, ref in sorted(children))
    pool_ids = {pool_id for pool_id, _ in children}
    raise_version(*pool_ids)
    for pool_id in pool_ids:
        wake_dispatcher(pool_id)
