"""How a job divides over nodes: the fewest nodes of one cluster, in the fewest switch groups."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from .nodes import NodeState, usable_gpus
from .snapshot import Job, Node

# All that placement asks of a node, whatever the number of GPUs.
Needs = tuple[int, int, frozenset[str], frozenset[int]]


def needs_of(job: Job) -> Needs:
    return job.cpus_per_gpu, job.memory_mb_per_gpu, job.labels, job.excluded_nodes


def suits(node: Node, job: Job) -> bool:
    return job.labels <= node.labels and node.id not in job.excluded_nodes


def whole_size(node: Node, job: Job) -> int:
    """The GPUs that the job has here when it takes the node whole."""
    return usable_gpus(job, node.installed_gpus, node.cpus, node.memory_mb)


def largest_job(nodes: Iterable[Node], job: Job) -> int:
    """The most GPUs that one cluster could ever give a job with these needs."""
    by_cluster: Counter[int] = Counter()
    for node in nodes:
        if suits(node, job):
            by_cluster[node.cluster] += whole_size(node, job)
    return max(by_cluster.values(), default=0)


@dataclass(frozen=True, slots=True)
class Shape:
    """A job's layout in one cluster: some whole nodes, and a last one for the GPUs that remain."""

    cluster: int
    # How many whole nodes of each size.
    whole: Mapping[int, int]
    # No larger than any of those sizes. It may fill its node too.
    remainder: int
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
        if room >= self._shape.remainder:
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
        key = job.gpus, job.cpus_per_gpu, job.memory_mb_per_gpu, job.labels, job.excluded_nodes
        if key not in self._shapes:
            shapes = (_shape(job.gpus, cluster, sizes) for cluster, sizes in self._sizes_for(job).items())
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


def _shape(gpus: int, cluster: int, sizes: Sequence[tuple[int, bool]]) -> Shape | None:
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
    """The sets of nodes to look in, in rounds. A later round spans more switch groups."""
    groups: dict[str, dict[NodeState, int]] = {}
    if shape.whole:
        for node, room in rooms.items():
            groups.setdefault(node.spec.switch, {})[node] = room

    if len(groups) > 1:
        # Smallest first, so that ties leave the large groups to large gangs.
        by_size = sorted(groups.values(), key=lambda group: sum(group.values()))
        yield [group for group in by_size if shape.fits(job, group)]

        tally = Tally(shape, job)
        joined: dict[NodeState, int] = {}
        while by_size and not tally.is_enough():
            for node, room in by_size.pop().items():
                joined[node] = room
                tally.count(node, room)
        yield [joined]
    yield [rooms]
