"""Observing each cluster, and storing the nodes and GPUs that it reports."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime

from budgets.models import Pool
from gpuportal.core import clock
from gpuportal.core.changes import assign
from scheduling.backends.protocol import BackendError, GpuReport, NodeReport, Observation, RunRef
from scheduling.connections import backend_of
from scheduling.models import Cluster, Gpu, Node, Run
from scheduling.services.faults import report_fault

from .containing import contained

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sighting:
    """What one cluster answered. No observation means that its state is unknown."""

    cluster: Cluster
    observation: Observation | None
    # When it last answered before this.
    since: datetime | None
    # When it was asked.
    at: datetime
    error: str = ""


def observe(pool_id: int) -> list[Sighting]:
    refs: dict[int, list[RunRef]] = defaultdict(list)
    runs = Run.objects.live().filter(cluster__pool=pool_id).select_related("job")
    for run in runs.only("cluster", *Run.REF_FIELDS):
        refs[run.cluster_id].append(run.ref)
    clusters = list(Cluster.objects.filter(pool=pool_id))
    # Side by side, so that clusters that do not answer cannot add up to more than the lease.
    with ThreadPoolExecutor(max_workers=len(clusters) or 1) as threads:
        return list(threads.map(lambda cluster: _observe(cluster, refs[cluster.pk]), clusters))


def store_inventory(pool: Pool, sightings: Sequence[Sighting]) -> list[Sighting]:
    """Return the sightings. A cluster whose answer could not be stored counts as not having answered."""
    # Read again under the pool's lock: governing may have been switched off while the cluster answered.
    governed_since = dict(pool.clusters.values_list("id", "governed_since"))
    for sighting in sightings:
        sighting.cluster.pool, sighting.cluster.governed_since = pool, governed_since[sighting.cluster.pk]
    return [_store_or_give_up(sighting) for sighting in sightings]


def _store_or_give_up(sighting: Sighting) -> Sighting:
    with contained(sighting.cluster, "store the nodes of"):
        return _store_sighting(sighting)
    return _store_sighting(replace(sighting, observation=None, error="Its answer could not be stored."))


def _store_sighting(sighting: Sighting) -> Sighting:
    cluster, observation = sighting.cluster, sighting.observation
    cluster.error = sighting.error
    if observation:
        cluster.observed_at = sighting.at
        cluster.handed_back = bool(observation.intake and observation.intake.handed_back)
        newly_unhealthy = store_nodes(cluster, observation.nodes)
        # An engine only counts its healthy GPUs, so it cannot say which one is lost.
        for gpu in newly_unhealthy if cluster.backend == Cluster.Backend.LOCAL else ():
            report_fault(gpu=gpu, fault="It is lost.", at=clock.now())
    cluster.save(update_fields=["error", "observed_at", "handed_back"])
    return sighting


def store_nodes(cluster: Cluster, reports: Sequence[NodeReport]) -> list[Gpu]:
    """Write only what changed, and return the GPUs that have turned unhealthy.

    A node that is no longer reported is kept, since runs refer to it.
    """
    newly_unhealthy: list[Gpu] = []
    nodes = {node.name: node for node in cluster.nodes.all()}
    for report in reports:
        node = nodes.pop(report.name, None) or Node.objects.create(cluster=cluster, name=report.name)
        reported = {
            "cpus": report.cpus,
            "memory_mb": report.memory_mb,
            "outside_cpus": report.outside_cpus,
            "outside_memory_mb": report.outside_memory_mb,
            "reserved": [list(window) for window in report.reserved],
            "labels": sorted(report.labels),
            "switch": report.switch,
            "address": report.address,
            "reachable": report.reachable,
            "closed_because": report.closed_because,
            "installed_gpus": len(report.gpus),
            "usable_gpus": sum(gpu.healthy and not gpu.outside_holder for gpu in report.gpus),
            "gpus_digest": hashlib.sha256(repr(report.gpus).encode()).hexdigest(),
        }
        if changed := assign(node, reported, allowed=reported):
            node.save(update_fields=changed)
        if "gpus_digest" in changed:
            if unhealthy := [gpu.index for gpu in report.gpus if not gpu.healthy]:
                newly_unhealthy += node.gpus.filter(healthy=True, index__in=unhealthy)
            _store_gpus(node, report.gpus)
    if vanished := [node.pk for node in nodes.values() if node.reachable]:
        Node.objects.filter(pk__in=vanished).update(reachable=False)
    return newly_unhealthy


def _observe(cluster: Cluster, runs: Sequence[RunRef]) -> Sighting:
    since, at = cluster.observed_at, clock.now()
    try:
        return Sighting(cluster, backend_of(cluster).observe(runs, since=since), since, at)
    except Exception as error:
        # One cluster's trouble, even a bug, must not stop the others.
        message = str(error) or type(error).__name__
        if message != cluster.error:
            logger.warning(
                "Cannot observe %s: %s", cluster, message, exc_info=not isinstance(error, BackendError)
            )
        return Sighting(cluster, None, since, at, message)


def _store_gpus(node: Node, reports: Sequence[GpuReport]) -> None:
    Gpu.objects.bulk_create(
        [Gpu(node=node, **vars(report)) for report in reports],
        update_conflicts=True,
        unique_fields=["node", "index"],
        update_fields=["uuid", "model", "virtual", "healthy", "outside_holder"],
    )
    node.gpus.exclude(index__in=[report.index for report in reports]).update(healthy=False)
