"""How a job divides over nodes: as it asks or else over the fewest, in one cluster and few switch groups."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from scheduling.planner.nodes import NodeState
from scheduling.planner.snapshot import Job, Node

from .resources import whole_size

# What a job requires of a node, apart from its number of GPUs. Used as a cache key.
Needs = tuple[int, int, int, frozenset[str], frozenset[int]]


def needs_of(job: Job) -> Needs:
    return job.gpus_per_node, job.cpus_per_gpu, job.memory_mb_per_gpu, job.labels, job.excluded_nodes


def suits(node: Node, job: Job) -> bool:
    return job.labels <= node.labels and node.id not in job.excluded_nodes


def is_laid_out_for(job: Job, gpus_by_node: Sequence[tuple[Node, int]]) -> bool:
    if job.gpus_per_node:
        return all(gpus == job.gpus_per_node for _, gpus in gpus_by_node)
    return sum(gpus < whole_size(node, job) for node, gpus in gpus_by_node) <= 1


def largest_job(nodes: Iterable[Node], job: Job) -> int:
    """The most GPUs that one cluster could ever give a job with these needs."""
    by_cluster: Counter[int] = Counter()
    for node in nodes:
        if suits(node, job) and (size := whole_size(node, job)) >= job.gpus_per_node:
            by_cluster[node.cluster] += job.gpus_per_node or size
    return max(by_cluster.values(), default=0)


@dataclass(frozen=True, slots=True)
class Shape:
    """A job's layout in one cluster: some whole nodes, and an equal part of each of the others."""

    cluster: int
    # How many whole nodes of each size.
    whole: Mapping[int, int]
    # The GPUs on each other node: no more than any of those sizes, though they may fill the node too.
    # A job that takes the fewest nodes has one such node. One that names its GPUs per node has only those.
    part: int
    nodes: int

    def fits(self, job: Job, rooms: Mapping[NodeState, int]) -> bool:
        tally = Tally(self, job)
        for node, room in rooms.items():
            tally.count(node, room)
        return tally.is_enough()


class Tally:
    """Counts nodes by the room that they have, to tell whether a shape fits on them."""

    def __init__(self, shape: Shape, job: Job) -> None:
        self._shape = shape
        self._job = job
        self._whole: dict[int, int] = {}
        self._usable = 0

    def count(self, node: NodeState, room: int, times: int = 1) -> None:
        if room >= self._shape.part:
            self._usable += times
            if room in self._shape.whole and room == whole_size(node.spec, self._job):
                self._whole[room] = self._whole.get(room, 0) + times

    def is_enough(self) -> bool:
        return self._usable >= self._shape.nodes and all(
            self._whole.get(size, 0) >= count for size, count in self._shape.whole.items()
        )


class Shapes:
    """Works out shapes from the nodes in service, once for each kind of job."""

    def __init__(self, nodes: Iterable[NodeState]) -> None:
        self._nodes = nodes
        self._sizes: dict[Needs, dict[int, list[tuple[int, bool]]]] = {}
        self._shapes: dict[tuple, list[Shape]] = {}

    def of(self, job: Job) -> list[Shape]:
        """The job's shape in each cluster that can hold it."""
        key = job.gpus, needs_of(job)
        if key not in self._shapes:
            divide = _as_asked if job.gpus_per_node else _over_fewest_nodes
            shapes = (divide(job, cluster, sizes) for cluster, sizes in self._sizes_for(job).items())
            self._shapes[key] = [shape for shape in shapes if shape]
        return self._shapes[key]

    def _sizes_for(self, job: Job) -> dict[int, list[tuple[int, bool]]]:
        """For each cluster, largest first: what each node could give, and whether that is all of it."""
        needs = needs_of(job)
        if needs not in self._sizes:
            clusters = self._sizes[needs] = {}
            for node in self._nodes:
                spec = node.spec
                if node.in_service and suits(spec, job):
                    size = whole_size(spec, job)
                    offer = (size, True) if size <= spec.gpus else (spec.gpus, False)
                    clusters.setdefault(spec.cluster, []).append(offer)
            for sizes in clusters.values():
                sizes.sort(reverse=True)
        return self._sizes[needs]


def _as_asked(job: Job, cluster: int, sizes: Sequence[tuple[int, bool]]) -> Shape | None:
    nodes = job.gpus // job.gpus_per_node
    is_possible = nodes <= len(sizes) and sizes[nodes - 1][0] >= job.gpus_per_node
    return Shape(cluster, {}, job.gpus_per_node, nodes) if is_possible else None


def _over_fewest_nodes(job: Job, cluster: int, sizes: Sequence[tuple[int, bool]]) -> Shape | None:
    gpus = job.gpus
    whole: dict[int, int] = {}
    # A node with a GPU missing can only take the remainder.
    largest_damaged = 0
    for size, is_whole in sizes:
        if gpus <= max(size, largest_damaged):
            break
        if not is_whole:
            largest_damaged = max(largest_damaged, size)
        elif size:
            whole[size] = whole.get(size, 0) + 1
            gpus -= size
    else:
        if gpus > largest_damaged:
            return None
    return Shape(cluster, whole, gpus, sum(whole.values()) + 1)


def fewest_switches(
    shape: Shape, job: Job, rooms: Mapping[NodeState, int]
) -> Iterator[Iterable[Mapping[NodeState, int]]]:
    """Yields rounds of node sets to try: single switch groups, then the largest joined, then all nodes."""
    groups: dict[str, dict[NodeState, int]] = {}
    if shape.nodes > 1:
        for node, room in rooms.items():
            groups.setdefault(node.spec.switch, {})[node] = room

    if len(groups) > 1:
        # Smallest first, so that ties leave the large groups to large gangs.
        by_size = sorted(
            groups.values(), key=lambda group: sum(group.values()) if shape.whole else len(group)
        )
        yield [group for group in by_size if shape.fits(job, group)]

        tally = Tally(shape, job)
        joined: dict[NodeState, int] = {}
        while by_size and not tally.is_enough():
            for node, room in by_size.pop().items():
                joined[node] = room
                tally.count(node, room)
        yield [joined]
    yield [rooms]
