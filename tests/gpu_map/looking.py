"""What the tests of the map share."""

from datetime import timedelta

from gpuportal.core import clock
from metrics.collector.batch import GpuSample
from metrics.models.samples import NodeSample, pack
from scheduling.models import Node
from tests.fake_cluster import node
from tests.lab import MORNING

REFRESH = {"HX-Request": "true"}


def morning(**later):
    return (MORNING + timedelta(**later)).isoformat()


def look(client, **choices):
    page = client.get("/gpus/", choices)
    assert page.status_code == 200
    return page


def blocks(page):
    """Of a small map: node, GPUs, and who has them or why nobody does."""
    return [
        (drawn.row.node.name, block.indices, block.hold.owner if block.hold else block.shade.key)
        for drawn in page.context["nodes"]
        for block in drawn.blocks
        if not block.spots[0].is_dim
    ]


def legend(page):
    return {shade.label: gpus for shade, gpus in page.context["legend"]}


def sample(name, *utilizations):
    gpus = [GpuSample(index, percent, 2048, 81920, 300, 60) for index, percent in enumerate(utilizations)]
    NodeSample.objects.create(node=Node.objects.get(name=name), at=clock.now(), packed=pack(gpus))


def grow(lab, nodes):
    lab.cluster.nodes |= {f"n{number}": node(f"n{number}") for number in range(3, nodes + 1)}
    lab.dispatch()
