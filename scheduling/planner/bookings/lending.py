"""Booked nodes that not even a spare job wants need not stand empty beside a queue.

The booking moves to nodes whose runs are all past their slices and can save. Those yield within a grace, so
it is as good there, and the empty nodes go to the queue.
"""

from scheduling.planner.decisions import Booked
from scheduling.planner.nodes import Hold, NodeState
from scheduling.planner.pool_state import PoolState

from .offers import Offer


def free_empty_nodes(state: PoolState, hold: Hold) -> bool:
    """Returns whether the booking has moved."""
    if state.now < hold.booking.starts_at:
        return False
    empty = [
        node
        for node in state.nodes_of(hold.placement)
        if node.free == hold.placement[node.id] == node.spec.installed_gpus
        and node.in_service
        and not node.promises
    ]
    others = [node for node in state.nodes.values() if _could_yield_whole(node)] if empty else []
    placement = dict(hold.placement)
    for node in empty:
        alike = (other for other in others if _kind_of(other) == _kind_of(node) and other.id not in placement)
        if found := next((each for each in alike if not Offer(state, hold, each).lost_s(node.free)), None):
            placement[found.id] = placement.pop(node.id)
    if placement == hold.placement:
        return False
    state.move_hold(hold, dict(sorted(placement.items())))
    booked = state.decisions.booked
    booked[hold.booking.id] = Booked(hold.placement, booked[hold.booking.id].missing)
    return True


def _could_yield_whole(node: NodeState) -> bool:
    return (
        node.free == 0
        and not node.promises
        and node.held_for is None
        and all(holder.open and holder.job.resumable and holder.job.saves for holder in node.holders)
    )


def _kind_of(node: NodeState) -> tuple:
    spec = node.spec
    return spec.cluster, spec.switch, spec.labels, spec.gpus, spec.installed_gpus
