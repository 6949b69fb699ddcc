"""Where a job goes on GPUs that are free: packed tightly, so that whole nodes stay free."""

from collections.abc import Container, Iterable, Mapping

from .board import Board
from .nodes import Ask, Holder, NodeState
from .resources import whole_size
from .shapes import Shape, fewest_switches, suits
from .snapshot import Job, Placement


def place(board: Board, ask: Ask) -> Placement | None:
    """A placement on which the job can start now, if there is one."""
    job = ask.job
    if job.gpus > board.free_gpus:
        return None
    options = []
    for shape in board.shapes.of(job):
        nodes = [node for node in board.roomy.values() if node.free >= shape.part]
        rooms = rooms_in(shape, nodes, ask)
        if rooms and shape.fits(job, rooms):
            group = next(group for groups in fewest_switches(shape, job, rooms) for group in groups)
            options.append(lay_out(shape, job, group))
    return min(options, key=lambda placement: _looseness(board, placement), default=None)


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


def lay_out(shape: Shape, job: Job, rooms: Mapping[NodeState, int]) -> Placement:
    """Chooses among nodes on which the shape is known to fit."""
    tightest_first = sorted(
        (node for node, room in rooms.items() if room >= shape.part),
        # Reserved nodes come first: a job that fits there leaves the others to jobs that do not.
        key=lambda node: (not node.promises, max(rooms[node], node.free), node.id),
    )
    placement = {}
    for size, count in shape.whole.items():
        whole = [node for node in tightest_first if rooms[node] == size == whole_size(node.spec, job)]
        placement.update({node.id: size for node in whole[:count]})
    others = [node.id for node in tightest_first if node.id not in placement]
    return placement | dict.fromkeys(others[: shape.nodes - len(placement)], shape.part)


def _looseness(board: Board, placement: Placement) -> tuple[int, int, int]:
    nodes = board.nodes_of(placement)
    return len(nodes), len({node.spec.switch for node in nodes}), sum(node.free for node in nodes)
