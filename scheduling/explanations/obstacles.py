"""What keeps a job from every node that suits it. The planner sees only that there are too few GPUs."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from django.db.models import Count, Q

from budgets.models import Pool
from gpuportal.core.clock import to_seconds
from scheduling.models import Gpu, Node, OutsideRun
from scheduling.planner import snapshot as planner
from scheduling.planner.decisions import Decisions, Reason, Why
from scheduling.planner.nodes import NodeState
from scheduling.planner.placement.shapes import Shapes, needs_of, suits
from scheduling.planner.waits import NO_NODES

# The planner's reasons that can hide an obstacle, such as outside work or an unreachable cluster.
_SKIN_DEEP = (Why.NO_NODES, Why.PROTECTION_CAP)
_BY_CLUSTER_STATE = {"handed back": Why.HANDED_BACK, "unreachable": Why.UNREACHABLE}


@dataclass(frozen=True)
class OutsideHold:
    """The part of one node that outside work holds until `ends_by`, which is None if the end is unknown."""

    node: int
    ends_by: int | None
    gpus: int
    cpus: int
    memory_mb: int


def outside_holds(pool: Pool) -> list[OutsideHold]:
    """What outside work holds. CPUs and memory are known only by node, so they are split as the GPUs are."""
    runs = OutsideRun.objects.live().filter(cluster__pool=pool)
    # A GPU's `outside_holder` is the `str()` of the outside run that holds it.
    ends = {(run.cluster_id, str(run)): to_seconds(run.ends_by) for run in runs if run.ends_by}
    taken = Gpu.objects.filter(node__cluster__pool=pool, healthy=True).exclude(outside_holder="")
    taken = taken.exclude(node__in=Node.objects.closed_by_faults())
    by_node: dict[int, Counter[int | None]] = {}
    for node_id, cluster_id, holder, gpus in taken.values_list(
        "node", "node__cluster", "outside_holder"
    ).annotate(gpus=Count("id")):
        by_node.setdefault(node_id, Counter())[ends.get((cluster_id, holder))] += gpus

    holds = []
    has_any = Q(pk__in=by_node) | Q(outside_cpus__gt=0) | Q(outside_memory_mb__gt=0)
    nodes = Node.objects.filter(has_any, cluster__pool=pool).order_by("id")
    for node_id, cpus, memory_mb in nodes.values_list("id", "outside_cpus", "outside_memory_mb"):
        by_end = by_node.get(node_id, Counter({None: 0}))
        gpus_left = by_end.total()
        for ends_by, gpus in by_end.items():
            part = gpus / gpus_left if gpus_left else 1
            holds.append(OutsideHold(node_id, ends_by, gpus, int(cpus * part), int(memory_mb * part)))
            gpus_left, cpus, memory_mb = (
                gpus_left - gpus,
                cpus - holds[-1].cpus,
                memory_mb - holds[-1].memory_mb,
            )
    return holds


def without(node: planner.Node, hold: OutsideHold) -> planner.Node:
    return replace(
        node,
        gpus=node.gpus + hold.gpus,
        cpus=node.cpus + hold.cpus,
        memory_mb=node.memory_mb + hold.memory_mb,
    )


def name_obstacles(pool: Pool, snapshot: planner.Snapshot, decisions: Decisions) -> Decisions:
    """Replace vague reasons for waits with the real obstacle. No scheduling decision changes."""
    obstacles = _Obstacles(pool, snapshot)
    for job in snapshot.waiting:
        if (reason := decisions.waits.get(job.id)) and reason.why in _SKIN_DEEP:
            decisions.waits[job.id] = obstacles.in_the_way_of(job) or reason
    return decisions


class _Obstacles:
    """Lifts one kind of obstacle after another, and names the one without which the job would fit.

    The database is read only for a job that does not fit as things stand.
    """

    def __init__(self, pool: Pool, snapshot: planner.Snapshot) -> None:
        self._pool, self._now, self._nodes = pool, snapshot.now, snapshot.nodes
        self._found: dict[tuple[object, ...], Reason | None] = {}

    def in_the_way_of(self, job: planner.Job) -> Reason | None:
        kind = job.gpus, needs_of(job)
        if kind not in self._found:
            self._found[kind] = self._find(job)
        return self._found[kind]

    def _find(self, job: planner.Job) -> Reason | None:
        nodes = {node.id: node for node in self._nodes if suits(node, job)}
        if self._fits(job, nodes.values()):
            return None

        closed = [
            (start, node.id)
            for node in nodes.values()
            for start, end in node.maintenance
            if start <= self._now < end and node.reachable and not node.draining
        ]
        nodes |= {node_id: replace(nodes[node_id], maintenance=()) for _, node_id in closed}
        if closed and self._fits(job, nodes.values()):
            return Reason(Why.MAINTENANCE, node=min(closed)[1], at=min(closed)[0])

        holds = [hold for hold in self._holds if hold.node in nodes]
        freed = _freed(nodes, holds)
        if holds and self._fits(job, freed.values()):
            return Reason(Why.OUTSIDE_WORK, at=self._room_left_at(job, nodes, holds))

        for state, why in _BY_CLUSTER_STATE.items():
            if silenced := [node_id for node_id in self._silenced_by.get(state, ()) if node_id in freed]:
                freed |= {each: replace(freed[each], reachable=True, maintenance=()) for each in silenced}
                if self._fits(job, freed.values()):
                    return Reason(why, node=silenced[0])
        return NO_NODES

    def _room_left_at(
        self, job: planner.Job, nodes: Mapping[int, planner.Node], holds: list[OutsideHold]
    ) -> int | None:
        def fits_at(time: int) -> bool:
            ended = [hold for hold in holds if hold.ends_by and hold.ends_by <= time]
            return self._fits(job, _freed(nodes, ended).values())

        times = sorted({hold.ends_by for hold in holds if hold.ends_by})
        return next(iter(times[bisect_left(times, True, key=fits_at) :]), None)

    def _fits(self, job: planner.Job, nodes: Iterable[planner.Node]) -> bool:
        return bool(Shapes([NodeState(node, self._now) for node in nodes]).of(job))

    @cached_property
    def _holds(self) -> list[OutsideHold]:
        return outside_holds(self._pool)

    @cached_property
    def _silenced_by(self) -> dict[str, list[int]]:
        """The ids of nodes last reported as reachable, grouped by their cluster's state."""
        by_state: dict[str, list[int]] = {}
        states = {cluster.pk: cluster.state for cluster in self._pool.clusters.all()}
        nodes = Node.objects.filter(cluster__in=states, reachable=True).order_by("id")
        for node_id, cluster_id in nodes.values_list("id", "cluster"):
            by_state.setdefault(states[cluster_id], []).append(node_id)
        return by_state


def _freed(nodes: Mapping[int, planner.Node], holds: Iterable[OutsideHold]) -> dict[int, planner.Node]:
    freed = dict(nodes)
    for hold in holds:
        freed[hold.node] = without(freed[hold.node], hold)
    return freed
