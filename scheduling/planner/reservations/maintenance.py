"""Maintenance windows. `NodeState.room` is what stops a slice from running into one."""

from collections.abc import Iterable, Iterator

from scheduling.planner.decisions import Reason, Why
from scheduling.planner.nodes import NodeState
from scheduling.planner.placement.shapes import largest_job, suits
from scheduling.planner.pool_state import PoolState
from scheduling.planner.snapshot import Job, NodeId, Reservation


def empty_in_time(state: PoolState) -> None:
    """Gives notice to runs past their slices, at the last moment that empties the node for maintenance."""
    for node in state.closing:
        if (empty_by := _empty_by(node, state.now)) is None:
            continue
        for holder in node.holders:
            if holder.open and holder.free_by >= empty_by and not holder.job.in_reservation:
                state.preempt(holder, Reason(Why.MAINTENANCE, node=node.id, at=empty_by))


def crossed_by(state: PoolState, nodes: Iterable[NodeId], free_by: int) -> Reason | None:
    return next((_reason(node) for node in state.nodes_of(nodes) if free_by > node.closes_at), None)


def in_the_way(state: PoolState, job: Job, reservation: Reservation) -> Reason | None:
    if job.booking is not None:
        return None  # its protection ends in time for the window
    start = max(reservation.promised_at, state.now)
    return crossed_by(state, reservation.placement, state.ask(job, start).free_by)


def keeps_waiting(state: PoolState, job: Job) -> Reason | None:
    """The window that the job must wait out, if it is too large for the nodes that stay open long enough."""
    free_by = state.ask(job, state.now).free_by
    closing = [node for node in state.closing if free_by > node.closes_at and suits(node.spec, job)]
    if not closing:
        return None
    staying = [node.spec for node in state.nodes.values() if node.in_service and free_by <= node.closes_at]
    if largest_job(staying, job) >= job.gpus:
        return None
    return _reason(min(closing, key=lambda node: node.closes_at))


def changes(state: PoolState) -> Iterator[int]:
    """When a notice falls due, or a window opens or closes."""
    for node in state.closing:
        yield from (time for window in node.spec.maintenance for time in window)
        if (empty_by := _empty_by(node, state.now)) is not None:
            yield from (empty_by - state.free_by(0, holder.grace_s) for holder in node.holders)


def _empty_by(node: NodeState, now: int) -> int | None:
    """An engine that has begun a reservation around a node's runs lets them go on."""
    for start, end in node.spec.maintenance:
        if end > now and (start > now or (start, end) not in node.spec.reserved):
            return start
    return None


def _reason(node: NodeState) -> Reason:
    return Reason(Why.MAINTENANCE, node=node.id, at=node.closes_at)
