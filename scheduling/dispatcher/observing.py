"""Observing each cluster, and storing the nodes and GPUs that it reports."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef

from budgets.models import Pool
from gpuportal.core import clock
from gpuportal.core.changes import assign
from scheduling.backends.protocol import BackendError, GpuReport, NodeReport, Observation, RunRef
from scheduling.connections import backend_of
from scheduling.models import Cluster, Gpu, Node, Offer, Run
from scheduling.monitoring import troubles
from scheduling.selectors.rows import live_run_rows, node_rows
from scheduling.services.repairs.faults import LOST, report_fault

from .error_isolation import isolating_errors

logger = logging.getLogger(__name__)

# Long enough for an engine's controller to restart.
PATIENCE = timedelta(minutes=2)


@dataclass(frozen=True)
class ClusterReport:
    """What one cluster answered. No observation means that its state is unknown."""

    cluster: Cluster
    observation: Observation | None
    # When it last answered before this.
    since: datetime | None
    # When it was asked.
    at: datetime
    error: str = ""
    has_offers: bool = False


def observe(pool_id: int) -> list[ClusterReport]:
    refs: dict[int, list[RunRef]] = defaultdict(list)
    of_job = ["submission_id", "submission_stamp"]
    for run in live_run_rows(pool_id, ["cluster_id", *Run.REF_FIELDS], of_job=of_job):
        refs[run.cluster_id].append(run.ref)
    offered = Exists(Offer.objects.filter(cluster=OuterRef("pk")))
    clusters = list(Cluster.objects.filter(pool=pool_id).annotate(has_offers=offered).order_by("id"))
    with_offers = {cluster.pk for cluster in clusters if cluster.has_offers}
    for offer in Offer.objects.filter(cluster__in=with_offers).select_related("job").order_by("id"):
        refs[offer.cluster_id].append(offer.ref)
    # Ask in parallel, so that the timeouts of silent clusters cannot add up to more than the lease.
    with ThreadPoolExecutor(max_workers=len(clusters) or 1) as threads:
        reports = threads.map(lambda cluster: _observe(cluster, refs[cluster.pk]), clusters)
        return [replace(each, has_offers=each.cluster.pk in with_offers) for each in reports]


def store_inventory(pool: Pool, cluster_reports: Sequence[ClusterReport]) -> list[ClusterReport]:
    """Store each cluster's nodes, and return the reports. One that cannot be stored counts as no answer."""
    # Read again under the pool's lock: governing may have been switched off while the cluster answered.
    governed_since = dict(pool.clusters.values_list("id", "governed_since"))
    for cluster_report in cluster_reports:
        cluster_report.cluster.pool, cluster_report.cluster.governed_since = (
            pool,
            governed_since[cluster_report.cluster.pk],
        )
    return [_store_or_give_up(cluster_report) for cluster_report in cluster_reports]


def note_answers(cluster_reports: Sequence[ClusterReport]) -> None:
    """Store when each cluster last answered."""
    for cluster_report in cluster_reports:
        if cluster_report.observation:
            Cluster.objects.filter(pk=cluster_report.cluster.pk).update(observed_at=cluster_report.at)


def _store_or_give_up(cluster_report: ClusterReport) -> ClusterReport:
    with isolating_errors(cluster_report.cluster, "store the nodes of"):
        return _store_report(cluster_report)
    return _store_report(replace(cluster_report, observation=None, error="Its answer could not be stored."))


def _store_report(cluster_report: ClusterReport) -> ClusterReport:
    cluster, observation = cluster_report.cluster, cluster_report.observation
    _tell_if_unreadable(cluster, cluster_report.error)
    reported: dict[str, object] = {"error": cluster_report.error}
    if observation:
        reported["handed_back"] = bool(observation.intake and observation.intake.handed_back)
    cluster.save(update_fields=assign(cluster, reported, allowed=reported))
    if observation:
        newly_unhealthy = store_nodes(cluster, observation.nodes)
        # An engine only counts its healthy GPUs, so it cannot say which one is lost.
        for gpu in newly_unhealthy if cluster.kind.portal_picks_gpus else ():
            report_fault(gpu=gpu, faults=[LOST], at=clock.now())
    return cluster_report


def _tell_if_unreadable(cluster: Cluster, error: str) -> None:
    key = f"read-{cluster.pk}"
    if error:
        text = f"The cluster {cluster} cannot be read, so the portal starts, stops and sees nothing there."
        troubles.note(key, text, link=cluster.get_absolute_url(), patience=PATIENCE)
    elif cluster.error:
        troubles.end({key: f"The cluster {cluster} can be read again."})


def store_nodes(cluster: Cluster, reports: Sequence[NodeReport]) -> list[Gpu]:
    """Write only what changed, and return the GPUs that have turned unhealthy.

    A node that is no longer reported is kept, since runs refer to it.
    """
    newly_unhealthy: list[Gpu] = []
    nodes = {node.name: node for node in node_rows(cluster.pool_id) if node.cluster_id == cluster.pk}
    for report in reports:
        node = nodes.pop(report.name, None) or Node.objects.create(cluster=cluster, name=report.name)
        gpus = _with_faults(node, report.gpus)
        usable = sum(gpu.healthy and not gpu.outside_holder for gpu in gpus)
        reported = {
            "cpus": report.cpus,
            "memory_mb": report.memory_mb,
            "threads_per_core": report.threads_per_core,
            "outside_cpus": report.outside_cpus,
            "outside_memory_mb": report.outside_memory_mb,
            "reserved": [list(window) for window in report.reserved],
            "labels": sorted(report.labels),
            "switch": report.switch,
            "address": report.address,
            "reachable": report.reachable,
            "closed_because": report.closed_because,
            "installed_gpus": len(report.gpus),
            "usable_gpus": 0 if node.is_closed_by_fault else usable,
            "gpus_digest": hashlib.sha256(repr(gpus).encode()).hexdigest(),
        }
        if changed := {name: value for name, value in reported.items() if getattr(node, name) != value}:
            Node.objects.filter(pk=node.pk).update(**changed)
        if "gpus_digest" in changed:
            if unhealthy := [gpu.index for gpu in report.gpus if not gpu.healthy]:
                newly_unhealthy += Gpu.objects.filter(node=node.pk, healthy=True, index__in=unhealthy)
            _store_gpus(node.pk, gpus)
    if vanished := [node.pk for node in nodes.values() if node.reachable]:
        Node.objects.filter(pk__in=vanished).update(reachable=False)
    return newly_unhealthy


def _with_faults(node: Node, gpus: Sequence[GpuReport]) -> Sequence[GpuReport]:
    """Return the reported GPUs with the portal's known faults applied, since backends miss most faults."""
    if not node.faults:
        return gpus
    faulty, unhealthy = set(map(int, node.faults)), {gpu.index for gpu in gpus if not gpu.healthy}
    others = sorted(unhealthy - faulty)
    if not node.cluster.kind.portal_picks_gpus:
        # An engine only counts its unhealthy GPUs, and the faulty ones are taken to be among those.
        others = others[len(faulty - unhealthy) :]
    return [replace(gpu, healthy=gpu.index not in faulty and gpu.index not in others) for gpu in gpus]


def _observe(cluster: Cluster, runs: Sequence[RunRef]) -> ClusterReport:
    since, at = cluster.observed_at, clock.now()
    try:
        return ClusterReport(cluster, backend_of(cluster).observe(runs, since=since), since, at)
    except Exception as error:
        # One cluster's trouble, even a bug, must not stop the others.
        message = str(error) or type(error).__name__
        if message != cluster.error:
            logger.warning(
                "Cannot observe %s: %s", cluster, message, exc_info=not isinstance(error, BackendError)
            )
        return ClusterReport(cluster, None, since, at, message)


def _store_gpus(node_id: int, reports: Sequence[GpuReport]) -> None:
    Gpu.objects.bulk_create(
        [Gpu(node_id=node_id, **vars(report)) for report in reports],
        update_conflicts=True,
        unique_fields=["node", "index"],
        update_fields=["uuid", "model", "virtual", "healthy", "outside_holder"],
    )
    unreported = Gpu.objects.filter(node=node_id).exclude(index__in=[report.index for report in reports])
    unreported.update(healthy=False)
