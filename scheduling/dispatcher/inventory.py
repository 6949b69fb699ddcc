"""Observing each cluster, and storing the nodes and GPUs that it reports."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gpuportal.core import clock
from gpuportal.core.changes import assign
from scheduling.backends.protocol import BackendError, GpuReport, NodeReport, Observation
from scheduling.connections import backend_of
from scheduling.models import Cluster, Gpu, Node, Run

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sighting:
    """What one cluster answered. No observation means that its state is unknown."""

    cluster: Cluster
    observation: Observation | None
    error: str = ""


def observe(pool_id: int) -> list[Sighting]:
    keys: dict[int, list[str]] = defaultdict(list)
    for cluster_id, key in Run.objects.live().filter(cluster__pool=pool_id).values_list("cluster", "key"):
        keys[cluster_id].append(key)
    return [_observe(cluster, keys[cluster.pk]) for cluster in Cluster.objects.filter(pool=pool_id)]


def store_inventory(sightings: Sequence[Sighting]) -> None:
    for sighting in sightings:
        cluster = sighting.cluster
        cluster.error = sighting.error
        if sighting.observation:
            cluster.observed_at = clock.now()
            store_nodes(cluster, sighting.observation.nodes)
        cluster.save(update_fields=["error", "observed_at"])


def store_nodes(cluster: Cluster, reports: Sequence[NodeReport]) -> None:
    """Write only what changed. A node that is no longer reported is kept, since runs refer to it."""
    nodes = {node.name: node for node in cluster.nodes.all()}
    for report in reports:
        node = nodes.pop(report.name, None) or Node.objects.create(cluster=cluster, name=report.name)
        reported = {
            "cpus": report.cpus,
            "memory_mb": report.memory_mb,
            "labels": sorted(report.labels),
            "switch": report.switch,
            "reachable": report.reachable,
            "installed_gpus": len(report.gpus),
            "usable_gpus": sum(gpu.healthy and not gpu.outside_holder for gpu in report.gpus),
            "gpus_digest": hashlib.sha256(repr(report.gpus).encode()).hexdigest(),
        }
        if changed := assign(node, reported, allowed=reported):
            node.save(update_fields=changed)
        if "gpus_digest" in changed:
            _store_gpus(node, report.gpus)
    if vanished := [node.pk for node in nodes.values() if node.reachable]:
        Node.objects.filter(pk__in=vanished).update(reachable=False)


def _observe(cluster: Cluster, run_keys: Sequence[str]) -> Sighting:
    try:
        return Sighting(cluster, backend_of(cluster).observe(run_keys))
    except Exception as error:
        # One cluster's trouble, even a bug, must not stop the others.
        message = str(error) or type(error).__name__
        if message != cluster.error:
            logger.warning(
                "Cannot observe %s: %s", cluster, message, exc_info=not isinstance(error, BackendError)
            )
        return Sighting(cluster, None, message)


def _store_gpus(node: Node, reports: Sequence[GpuReport]) -> None:
    Gpu.objects.bulk_create(
        [Gpu(node=node, **vars(report)) for report in reports],
        update_conflicts=True,
        unique_fields=["node", "index"],
        update_fields=["uuid", "model", "virtual", "healthy", "outside_holder"],
    )
    node.gpus.exclude(index__in=[report.index for report in reports]).update(healthy=False)
