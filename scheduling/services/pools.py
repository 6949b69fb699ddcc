"""Setting up pools and their clusters, and changing their settings."""

from typing import Any

from django.db import transaction

from budgets import roles
from budgets.locking import lock_pool, lock_tree
from budgets.models import Account, Pool
from budgets.services import pools as budget_pools
from gpuportal.core import audit
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.changes import assign, save_valid
from gpuportal.core.durations import format_duration
from gpuportal.core.errors import Refused, require
from gpuportal.core.models import User
from scheduling.backends.protocol import BackendError
from scheduling.connections import backend_of
from scheduling.dispatcher.inventory import store_nodes
from scheduling.models import Cluster, Dispatcher, Job, LongSlices, Plan, PoolSettings

from .jobs import tell_owner

MOST_VIRTUAL_NODES = 64
MOST_VIRTUAL_GPUS_PER_NODE = 16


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
def add_local_cluster(
    *, actor: User, pool: Pool, name: str, virtual_nodes: int = 0, virtual_gpus: int = 0
) -> Cluster:
    """Put this machine's GPUs in a pool or, given `virtual_nodes`, virtual ones: `virtual_gpus` on each."""
    require(actor.is_superuser, "Only an administrator can add a cluster.")
    lock_tree()
    if not 0 <= virtual_nodes <= MOST_VIRTUAL_NODES:
        raise Refused(f"There can be up to {MOST_VIRTUAL_NODES} virtual nodes.", field="virtual_nodes")
    if virtual_nodes and not 1 <= virtual_gpus <= MOST_VIRTUAL_GPUS_PER_NODE:
        raise Refused(f"A virtual node has 1 to {MOST_VIRTUAL_GPUS_PER_NODE} GPUs.", field="virtual_gpus")
    if not virtual_nodes and (taken := real_local_cluster()):
        raise Refused(f"This machine's GPUs are already in the pool {taken.pool}.")

    options = {"virtual_nodes": virtual_nodes, "virtual_gpus": virtual_gpus} if virtual_nodes else {}
    cluster = Cluster(pool=pool, name=name, backend=Cluster.Backend.LOCAL, options=options)
    save_valid(cluster)
    try:
        # At once, so that jobs can be submitted before the dispatcher's first look.
        store_nodes(cluster, backend_of(cluster).observe([]).nodes)
    except BackendError as error:
        raise Refused(f"This machine's GPUs cannot be read: {error}") from error
    audit.record("cluster.add", cluster, actor=actor, pool=pool.name, **options)
    wake_dispatcher(pool.pk)
    return cluster


@transaction.atomic
def create_local_pool(
    *, actor: User, name: str, virtual_nodes: int = 0, virtual_gpus: int = 0, **settings: Any
) -> Pool:
    """Create a pool with one local cluster, offering all of that cluster's GPUs."""
    pool = create_pool(actor=actor, name=name, gpus=0, **settings)
    cluster = add_local_cluster(
        actor=actor, pool=pool, name=name, virtual_nodes=virtual_nodes, virtual_gpus=virtual_gpus
    )
    installed = sum(node.installed_gpus for node in cluster.nodes.all())
    return budget_pools.resize_pool(actor=actor, pool=pool, gpus=installed)


def real_local_cluster() -> Cluster | None:
    local = Cluster.objects.filter(backend=Cluster.Backend.LOCAL)
    return next((cluster for cluster in local if not cluster.is_virtual), None)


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
