"""Adding clusters, checking the connection to them, and choosing between watching and governing."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db import transaction

from budgets.locking import lock_pool, lock_tree
from budgets.models import Pool
from gpuportal.core import audit, clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.changes import save_valid
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import User
from scheduling.associations.comparison import with_summary
from scheduling.associations.overlap import overlaps
from scheduling.backends import local, registry
from scheduling.backends.kind import Fixed
from scheduling.backends.protocol import BackendError, Finding, NodeReport, Severity
from scheduling.connections import backend_of
from scheduling.dispatcher.observing import store_nodes
from scheduling.forms.cluster_options import checked_options
from scheduling.models import Cluster, Job

from .pools import create_pool


def check_connection(
    *, actor: User, backend: str, options: Mapping[str, Any], governed: bool, stored: Cluster | None = None
) -> Sequence[Finding]:
    """Test a backend's options and return the findings. Nothing is stored or changed in the cluster.

    `stored` is the cluster that would get these options, unless they are for a new one.
    """
    cluster = _draft(actor, backend, options)
    cluster.pk = stored.pk if stored else None
    findings = with_summary(backend_of(cluster).check(governed=governed), cluster)
    # An overlap that exists already does not stop other settings from being saved.
    is_old = stored and _which_gpus(stored) == _which_gpus(cluster)
    return [*findings, *overlaps(cluster, Severity.WARNING if is_old else Severity.PROBLEM)]


def add_cluster(
    *,
    actor: User,
    pool: Pool | str,
    name: str,
    backend: str,
    options: Mapping[str, Any],
    governed: bool = False,
    **settings: Any,
) -> Cluster:
    """Add a cluster. If `pool` is a new name, create that pool with `settings` and the cluster's GPUs."""
    cluster = _draft(actor, backend, options)
    cluster.name, cluster.governed_since = name, clock.now() if governed else None
    # An engine can be slow, so it is asked before the transaction begins.
    _require_no_problem(cluster)
    nodes = _nodes_of(cluster)

    with transaction.atomic():
        lock_tree()
        _require_new(cluster)
        if isinstance(pool, str):
            gpus = sum(len(node.gpus) for node in nodes)
            pool = Pool.objects.filter(name=pool).first() or create_pool(
                actor=actor, name=pool, gpus=gpus, **settings
            )
        cluster.pool = pool
        save_valid(cluster)
        # Store the nodes now, so that jobs can be submitted before the dispatcher's first cycle.
        store_nodes(cluster, nodes)
        audit.record("cluster.add", cluster, actor=actor, pool=pool.name, **_for_the_record(cluster))
        wake_dispatcher(pool.pk)
    return cluster


def create_local_pool(
    *,
    actor: User,
    name: str,
    virtual_nodes: int = 0,
    virtual_gpus: int = 0,
    governed: bool = True,
    **settings: Any,
) -> Pool:
    """A pool of this machine's GPUs or, given `virtual_nodes`, of virtual ones: `virtual_gpus` on each."""
    if Pool.objects.filter(name=name).exists():
        raise Refused(f"There is already a pool named {name}.", field="name")
    options = {"virtual_nodes": virtual_nodes, "virtual_gpus": virtual_gpus}
    backend = local.KIND.name
    return add_cluster(
        actor=actor, pool=name, name=name, backend=backend, options=options, governed=governed, **settings
    ).pool


def change_cluster(
    *, actor: User, cluster: Cluster, options: Mapping[str, Any] | None = None, governed: bool | None = None
) -> Cluster:
    """Change a cluster's options, or whether it is governed. Pass only the options that change."""
    changed = _draft(actor, cluster.backend, cluster.options | dict(options or {}))
    changed.pk = cluster.pk
    _require_changeable(cluster, changed)
    governed = cluster.is_governed if governed is None else governed
    changed.governed_since = (cluster.governed_since or clock.now()) if governed else None
    if governed or changed.options != cluster.options:
        _require_no_problem(changed)
    # Such as to another partition.
    moves = any(
        option.names_the_gpus and option.fixed != Fixed.NEVER
        for option in cluster.kind.options
        if changed.options.get(option.name) != cluster.options.get(option.name)
    )
    nodes = _nodes_of(changed) if moves else []
    lets_go = moves or not governed

    with transaction.atomic():
        if _which_gpus(changed) != _which_gpus(cluster):
            lock_tree()
            _require_new(changed)
        wake_dispatcher(lock_pool(cluster.pool_id).pk)
        cluster = Cluster.objects.get(pk=cluster.pk)
        if moves:
            _require_changeable(cluster, changed)  # its first run may just have begun
        if lets_go and (cluster.runs.live().exists() or cluster.jobs.filter(state__in=Job.OPEN).exists()):
            raise Conflict(f"{cluster} still has jobs that need the portal. Let them end, or cancel them.")
        if lets_go and cluster.takes_orders and cluster.kind.hand_back_command:
            command = cluster.kind.hand_back_command.format_map(cluster.options)
            raise Conflict(f"{cluster.kind.label} would hold new jobs for ever. First run: {command}")
        cluster.options, cluster.governed_since = changed.options, changed.governed_since
        cluster.save(update_fields=["options", "governed_since"])
        if moves:
            _replace_nodes(cluster, nodes)
        audit.record("cluster.change", cluster, actor=actor, **_for_the_record(cluster))
    return cluster


def warnings_of(cluster: Cluster) -> list[str]:
    """What the connection check finds amiss that does not keep its settings from being saved."""
    findings = backend_of(cluster).check(governed=cluster.is_governed)
    return [finding.text for finding in findings if finding.severity == Severity.WARNING]


def fixed_options(cluster: Cluster) -> list[str]:
    fixed = {Fixed.ALWAYS, Fixed.AFTER_FIRST_RUN} if cluster.runs.exists() else {Fixed.ALWAYS}
    return [option.name for option in cluster.kind.options if option.fixed in fixed]


def real_local_cluster() -> Cluster | None:
    here = Cluster.objects.filter(backend__in=registry.on_portal_host())
    return next((cluster for cluster in here if not cluster.is_virtual), None)


def _draft(actor: User, backend: str, options: Mapping[str, Any]) -> Cluster:
    require(actor.is_superuser, "Only an administrator can add, check or change a cluster.")
    return Cluster(backend=backend, options=checked_options(backend, options))


def _for_the_record(cluster: Cluster) -> dict[str, Any]:
    private = {option.name for option in cluster.kind.options if option.is_private}
    options = {name: value for name, value in cluster.options.items() if name not in private}
    return options | {"governed": cluster.is_governed}


def _require_no_problem(cluster: Cluster) -> None:
    findings = backend_of(cluster).check(governed=cluster.is_governed)
    if problems := [finding.text for finding in findings if finding.severity == Severity.PROBLEM]:
        raise Refused(" ".join(problems))


def _require_changeable(cluster: Cluster, changed: Cluster) -> None:
    for name in fixed_options(cluster):
        if changed.options.get(name) != cluster.options.get(name):
            raise Refused(
                "This cannot be changed any more. Add a cluster for other GPUs instead.", field=name
            )


def _nodes_of(cluster: Cluster) -> Sequence[NodeReport]:
    try:
        return backend_of(cluster).observe([]).nodes
    except BackendError as error:
        raise Refused(str(error)) from error


def _replace_nodes(cluster: Cluster, nodes: Sequence[NodeReport]) -> None:
    """Those that it leaves behind keep their history, and no longer count for any GPUs."""
    left = set(cluster.nodes.values_list("name", flat=True)) - {node.name for node in nodes}
    empty = [NodeReport(name, [], cpus=0, memory_mb=0, reachable=False) for name in left]
    store_nodes(cluster, [*nodes, *empty])


def _which_gpus(cluster: Cluster) -> list[object]:
    return [cluster.options.get(option.name) for option in cluster.kind.options if option.names_the_gpus]


def _require_new(cluster: Cluster) -> None:
    """Refuse a second cluster for the same GPUs, which would give each of them out twice."""
    for other in Cluster.objects.filter(backend=cluster.backend):
        is_same = other.pk != cluster.pk and _which_gpus(other) == _which_gpus(cluster)
        if is_same and not (cluster.is_virtual or other.is_virtual):
            raise Refused(f"These GPUs are already in the pool {other.pool}, as the cluster {other}.")
    if overlap := next(overlaps(cluster), None):
        raise Refused(overlap.text)
