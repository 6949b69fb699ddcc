"""Creating pools, and changing their settings."""

from typing import Any

from django.db import transaction

from budgets.locking import lock_pool
from budgets.models import Pool
from budgets.services import pools as budget_pools
from gpuportal.core import audit
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.changes import assign, save_valid
from gpuportal.core.errors import require
from gpuportal.core.lib.durations import format_duration
from gpuportal.core.models import User
from scheduling.jobs.lifecycle import record_event
from scheduling.models import Dispatcher, Job, JobEvent, Plan, PoolSettings

from .jobs import tell_owner


@transaction.atomic
def create_pool(*, actor: User, name: str, gpus: int, **settings: Any) -> Pool:
    """Create a pool that is ready to be dispatched, once it has a cluster."""
    pool = budget_pools.create_pool(actor=actor, name=name, gpus=gpus)
    pool_settings = PoolSettings(pool=pool)
    assign(pool_settings, settings, allowed=PoolSettings.names())
    save_valid(pool_settings)
    Dispatcher.objects.create(pool=pool)
    Plan.objects.create(pool=pool)
    return pool


@transaction.atomic
def change_pool(*, actor: User, pool: Pool, gpus: int | None = None, **settings: Any) -> Pool:
    """Change a pool's size or settings. Running slices and standing promises are not affected."""
    require(actor.is_superuser, "Only an administrator can change a pool.")
    pool = lock_pool(pool.pk)
    longest_s = pool.settings.max_slice_s
    if differences := assign(pool.settings, settings, allowed=PoolSettings.names()):
        save_valid(pool.settings)
        audit.record("pool.change_settings", pool, actor=actor, **differences)
        _shorten_slices(actor, pool, was_s=longest_s)
        wake_dispatcher(pool.pk)
    return pool if gpus is None else budget_pools.resize_pool(actor=actor, pool=pool, gpus=gpus)


def _shorten_slices(actor: User, pool: Pool, *, was_s: int) -> None:
    """Lower open jobs' slices to the new longest, or they would turn uninterrupted. Runs keep theirs."""
    longest_s = pool.settings.max_slice_s
    for job in Job.objects.filter(
        Job.naming(pool.pk), state__in=Job.OPEN, slice_s__gt=longest_s, slice_s__lte=was_s
    ):
        job.slice_s = longest_s
        for terms in job.terms_by_pool.values():
            terms.update({"slice_s": longest_s} if "slice_s" in terms else {})
        job.save(update_fields=["slice_s", "terms_by_pool"])
        audit.record("job.change", job, actor=actor, slice_s=longest_s)
        note = f"The pool's longest slice was lowered, so it now asks for {format_duration(longest_s)}."
        record_event(job, JobEvent.Kind.CHANGED, note, actor=actor)
        tell_owner(
            job, actor, f"lowered the longest slice, so {job} now asks for {format_duration(longest_s)}"
        )
