"""Which of a cluster's nodes are being sampled."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from gpuportal.core import clock
from metrics.models import Feed, NodeWatch
from scheduling.models import Cluster

from .readings import STALE_AFTER_S


@dataclass(frozen=True)
class SilentNode:
    name: str
    last_sample_at: datetime | None


@dataclass(frozen=True)
class Coverage:
    feed: Feed
    nodes: int
    silent: list[SilentNode]

    @property
    def sampled_nodes(self) -> int:
        return self.nodes - len(self.silent)

    @property
    def source(self) -> str:
        return "dcgm-exporter" if self.feed.exporter_url else "collectors"


def coverage_of(cluster: Cluster) -> Coverage:
    last = dict(NodeWatch.objects.filter(node__cluster=cluster).values_list("node", "at"))
    nodes = cluster.nodes.order_by("name").values_list("id", "name")
    recently = clock.now() - timedelta(seconds=STALE_AFTER_S)
    silent = [SilentNode(name, last.get(pk)) for pk, name in nodes if pk not in last or last[pk] < recently]
    return Coverage(Feed.objects.filter(cluster=cluster).first() or Feed(cluster=cluster), len(nodes), silent)
