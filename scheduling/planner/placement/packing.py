"""Where a job goes on GPUs that are free: packed tightly, so that whole nodes stay free."""

from collections.abc import Container, Iterable, Mapping

from scheduling.planner.nodes import Ask, Holder, NodeState
from scheduling.planner.pool_state import PoolState
from scheduling.planner.snapshot import Job, NodeId, Placement

from .resources import whole_size
from .shapes import Shape, fewest_switches, suits


def place(state: PoolState, ask: Ask) -> Placement | None:
    """A placement on which the job can start now, if there is one."""
    job = ask.job
    if job.gpus > state.free_gpus:
        return None
    options = []
    for shape in state.shapes.of(job):
        nodes = [node for node in state.roomy.values() if node.free >= shape.part]
        rooms = rooms_in(shape, nodes, ask)
        if rooms and shape.fits(job, rooms):
            group = next(group for groups in fewest_switches(shape, job, rooms) for group in groups)
            options.append(lay_out(state, shape, job, group))
    return min(options, key=lambda placement: _looseness(state, placement), default=None)


def rooms_in(
    shape: Shape, nodes: Iterable[NodeState], ask: Ask, gone: Container[Holder] = ()
) -> dict[NodeState, int]:
    """The nodes that could take a part of the shape, and the room on each."""
    return {
        node: room
        for node in nodes
        if node.spec.cluster == shape.cluster
        and (room := node.room(ask, gone)) >= shape.part
        and node.in_service
        and suits(node.spec, ask.job)
    }


def lay_out(state: PoolState, shape: Shape, job: Job, rooms: Mapping[NodeState, int]) -> Placement:
    """Picks the nodes for a shape that is known to fit in `rooms`, and returns the GPUs on each."""
    protected_until = state.long_protection_until(job)

    def preference(node: NodeState) -> tuple[bool, int, int, NodeId]:
        # Promised nodes come first, which leaves the others to jobs too long to run before a promise. A run
        # under long protection cannot be moved later, so it prefers nodes protected for as long.
        outstays_s = max(protected_until - node.protected_until, 0)
        return not node.promises, outstays_s, max(rooms[node], node.free), node.id

    tightest_first = sorted((node for node, room in rooms.items() if room >= shape.part), key=preference)
    placement = {}
    for size, count in shape.whole.items():
        whole = [node for node in tightest_first if rooms[node] == size == whole_size(node.spec, job)]
        placement.update({node.id: size for node in whole[:count]})
    others = [node.id for node in tightest_first if node.id not in placement]
    return placement | dict.fromkeys(others[: shape.nodes - len(placement)], shape.part)


def _looseness(state: PoolState, placement: Placement) -> tuple[int, int, int]:
    nodes = state.nodes_of(placement)
    return len(nodes), len({node.spec.switch for node in nodes}), sum(node.free for node in nodes)
