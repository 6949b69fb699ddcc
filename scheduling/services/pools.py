"""Creating pools, and changing their settings."""

from typing import Any

from django.db import transaction

from budgets import roles
from budgets.locking import lock_pool
from budgets.models import Account, Pool
from budgets.services import pools as budget_pools
from gpuportal.core import audit
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.changes import assign, save_valid
from gpuportal.core.durations import format_duration
from gpuportal.core.errors import Refused, require
from gpuportal.core.models import User
from scheduling.models import Dispatcher, Job, LongSlices, Plan, PoolSettings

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
    """Running slices and standing promises are not affected."""
    require(actor.is_superuser, "Only an administrator can change a pool.")
    pool = lock_pool(pool.pk)
    if differences := assign(pool.settings, settings, allowed=PoolSettings.names()):
        save_valid(pool.settings)
        audit.record("pool.change_settings", pool, actor=actor, **differences)
        _shorten_slices(actor, pool)
        wake_dispatcher(pool.pk)
    return pool if gpus is None else budget_pools.resize_pool(actor=actor, pool=pool, gpus=gpus)


@transaction.atomic
def allow_long_slices(*, actor: User, project: Account, pool: Pool, slice_s: int | None) -> None:
    """Let a project declare slices of up to `slice_s`. None takes that back."""
    require(roles.may_fund(actor, project), f"Only a manager of {project.parent} can allow long slices.")
    settings = lock_pool(pool.pk).settings
    if not project.is_project:
        raise Refused(f"{project} is not a project.")
    if slice_s is None:
        LongSlices.objects.filter(pool=pool, project=project).delete()
    elif settings.max_slice_s < slice_s <= settings.max_long_slice_s:
        LongSlices.objects.update_or_create(pool=pool, project=project, defaults={"slice_s": slice_s})
    else:
        usual, most = format_duration(settings.max_slice_s), format_duration(settings.max_long_slice_s)
        raise Refused(f"A long slice in {pool} is more than {usual} and at most {most}.", field="slice_s")
    _shorten_slices(actor, settings.pool)
    audit.record("account.allow_long_slices", project, actor=actor, pool=pool.name, slice_s=slice_s)


def _shorten_slices(actor: User, pool: Pool) -> None:
    """A job whose slice is no longer allowed could never start again. A running slice is not touched."""
    for job in pool.jobs.filter(state__in=Job.OPEN, slice_s__gt=pool.settings.max_slice_s):
        if job.slice_s > (longest := pool.settings.longest_slice_for(job.project)):
            job.slice_s = longest
            job.save(update_fields=["slice_s"])
            audit.record("job.change", job, actor=actor, slice_s=longest)
            tell_owner(
                job, actor, f"lowered the longest slice, so {job} now asks for {format_duration(longest)}"
            )
