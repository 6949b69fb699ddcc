"""Who holds which GPU."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from django.db.models import Q, QuerySet, Sum
from django.db.models.functions import Length

from budgets.models import Pool

from .models import Cluster, Gpu, Holding, Node, Run
from .snapshots import UNPLANNED_FIELDS


@dataclass(frozen=True)
class Block:
    """Neighbouring GPUs of a node that are in the same hands."""

    gpus: list[Gpu]
    run: Run | None

    @property
    def state(self) -> str:
        return _state(self.gpus[0], self.run)

    @property
    def indices(self) -> str:
        first, last = self.gpus[0].index, self.gpus[-1].index
        return str(first) if first == last else f"{first}–{last}"


@dataclass(frozen=True)
class NodeRow:
    node: Node
    blocks: list[Block]

    @property
    def is_empty(self) -> bool:
        return not any(block.state in ("held", "taken") for block in self.blocks)

    @property
    def empty_by(self) -> datetime | None:
        """For a draining node: when its last slice and grace will have ended. None if it has no run."""
        runs = [block.run for block in self.blocks if block.run]
        ends = [run.kill_at or run.slice_ends_at + timedelta(seconds=run.job.grace_s) for run in runs]
        return max(ends, default=None)


@dataclass(frozen=True)
class Occupancy:
    """A pool's GPUs by what they are doing. The parts add up to `installed`."""

    installed: int
    funded: int
    spare: int
    outside: int
    free: int
    virtual: bool

    @property
    def held(self) -> int:
        return self.funded + self.spare

    @property
    def unavailable(self) -> int:
        return self.installed - self.held - self.outside - self.free


def nodes_of(pool: Pool) -> QuerySet[Node]:
    """Shorter names first, so that n2 comes before n10."""
    nodes = Node.objects.filter(cluster__pool=pool).select_related("cluster", "drained_by")
    return nodes.order_by("cluster", Length("name"), "name")


def troubled_nodes() -> QuerySet[Node]:
    # Engines share their nodes as a matter of course. On a governed machine, outside work is a trespass.
    governed_machine = Q(
        node__cluster__backend=Cluster.Backend.LOCAL, node__cluster__governed_since__isnull=False
    )
    odd_gpus = Gpu.objects.filter(Q(healthy=False) | (governed_machine & ~Q(outside_holder="")))
    draining = Q(drained_at__isnull=False) | ~Q(closed_because="")
    trouble = Q(reachable=False) | draining | Q(pk__in=odd_gpus.values("node"))
    return (
        Node.objects.filter(trouble).select_related("cluster__pool", "drained_by").order_by("cluster", "name")
    )


def runs_on(gpus: Sequence[Gpu]) -> dict[int, Run]:
    """The live run on each of these GPUs that has one."""
    held = dict(Holding.objects.filter(released=False, gpu__in=gpus).values_list("gpu", "run"))
    runs = Run.objects.select_related("job__owner", "job__project")
    by_id = runs.defer(*(f"job__{field}" for field in UNPLANNED_FIELDS)).in_bulk(set(held.values()))
    return {gpu_id: by_id[run_id] for gpu_id, run_id in held.items()}


def node_rows(nodes: Sequence[Node]) -> list[NodeRow]:
    gpus = list(Gpu.objects.filter(node__in=nodes).order_by("index"))
    run_on = runs_on(gpus)
    by_node = defaultdict(list)
    for gpu in gpus:
        by_node[gpu.node_id].append(gpu)

    def hands(gpu: Gpu) -> tuple[Run | None, bool, str]:
        return run_on.get(gpu.pk), gpu.healthy, gpu.outside_holder

    return [
        NodeRow(node, [Block(list(same), run) for (run, _, _), same in groupby(by_node[node.pk], hands)])
        for node in nodes
    ]


def occupancy(pool: Pool) -> Occupancy:
    gpus = Gpu.objects.filter(node__cluster__pool=pool)
    held = Run.objects.live().filter(cluster__pool=pool).values_list("funded").annotate(gpus=Sum("job__gpus"))
    by_funding = dict(held)
    without_a_run = gpus.exclude(pk__in=Holding.objects.filter(released=False).values("gpu"))
    in_service = Q(
        node__reachable=True, node__drained_at=None, node__closed_because="", node__cluster__error=""
    )
    return Occupancy(
        installed=gpus.count(),
        funded=by_funding.get(True, 0),
        spare=by_funding.get(False, 0),
        outside=without_a_run.exclude(outside_holder="").count(),
        free=without_a_run.filter(in_service, healthy=True, outside_holder="").count(),
        virtual=gpus.filter(virtual=True).exists(),
    )


def _state(gpu: Gpu, run: Run | None) -> str:
    if run:
        return "held"
    if not gpu.healthy:
        return "faulty"
    return "taken" if gpu.outside_holder else "free"
