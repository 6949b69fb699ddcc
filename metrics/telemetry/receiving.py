"""Storing samples as they arrive. This is done for every node twice a minute, so it does nothing else."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from django.db.models import QuerySet
from msgspec.structs import replace

from gpuportal.core import clock
from gpuportal.core.durations import format_duration
from gpuportal.core.errors import Refused
from metrics.collector.batch import OLDEST_S, Batch, GpuSample, Sample
from metrics.models.samples import NodeSample, pack
from scheduling.models import Cluster, Gpu

# For a node whose clock is ahead.
MOST_AHEAD_S = 60


@dataclass
class Target:
    """A node, and what is needed to tell which of its GPUs a reading is of."""

    node_id: int
    name: str
    backend: str
    index_by_uuid: dict[str, int] = field(default_factory=dict)

    def row_for(self, sample: Sample) -> NodeSample:
        gpus = {gpu.index: gpu for gpu in self._numbered(sample.gpus)}
        return NodeSample(node_id=self.node_id, at=clock.from_seconds(sample.at), packed=pack(gpus.values()))

    def _numbered(self, gpus: Sequence[GpuSample]) -> Iterator[GpuSample]:
        """An engine knows GPUs only by index. The local backend knows UUIDs, and numbers them itself."""
        for gpu in gpus:
            if self.backend != Cluster.Backend.LOCAL:
                yield replace(gpu, uuid="")
            elif gpu.uuid in self.index_by_uuid:
                yield replace(gpu, uuid="", index=self.index_by_uuid[gpu.uuid])
            elif not gpu.uuid and gpu.index not in (self.index_by_uuid.get(other.uuid) for other in gpus):
                yield gpu


def targets_among(gpus: QuerySet[Gpu]) -> list[Target]:
    uuids: dict[tuple[int, str, str], dict[str, int]] = defaultdict(dict)
    for *node, uuid, index in gpus.values_list(
        "node", "node__name", "node__cluster__backend", "uuid", "index"
    ):
        uuids[tuple(node)][uuid] = index  # type: ignore[index]
    return [Target(*node, index_by_uuid) for node, index_by_uuid in uuids.items()]


def receive(batch: Batch) -> int:
    """Return how many samples were recent enough to take. Those that are already stored change nothing."""
    now = clock.to_seconds(clock.now())
    recent = [sample for sample in batch.samples if now - OLDEST_S <= sample.at <= now + MOST_AHEAD_S]
    if not recent:
        raise Refused(
            f"A sample may be up to {format_duration(OLDEST_S)} old, and {format_duration(MOST_AHEAD_S)} "
            "ahead of the portal's clock. Check the node's clock.",
            field="samples",
        )
    target = _target_of(batch)
    store([target.row_for(sample) for sample in recent])
    return len(recent)


def store(rows: Sequence[NodeSample]) -> None:
    NodeSample.objects.bulk_create(rows, ignore_conflicts=True)


def _target_of(batch: Batch) -> Target:
    gpus = Gpu.objects.filter(node__name__in={batch.node, batch.node.partition(".")[0]})
    targets = targets_among(gpus.filter(node__cluster__name=batch.cluster) if batch.cluster else gpus)
    uuids = {gpu.uuid for gpu in batch.samples[-1].gpus}
    found = (
        [target for target in targets if uuids & target.index_by_uuid.keys()]
        or [target for target in targets if target.name == batch.node]
        or targets
    )
    if not found:
        where = f"The cluster {batch.cluster}" if batch.cluster else "The portal"
        raise Refused(
            f"{where} has no node named {batch.node}. Add its cluster, or give --node.", field="node"
        )
    if len(found) > 1:
        raise Refused(f"Several clusters have a node named {batch.node}. Give --cluster.", field="cluster")
    return found[0]
