"""Maintenance windows. That no slice is granted across one follows from `NodeState.room`."""

from collections.abc import Iterable, Iterator

from .board import Board
from .decisions import Reason, Why
from .nodes import NodeState
from .shapes import largest_job, suits
from .snapshot import Job, NodeId, Reservation


def empty_in_time(board: Board) -> None:
    """Runs past their slices go on for as long as they can, and have their notice at the last moment."""
    for node in board.closing:
        for holder in node.holders:
            if holder.open and holder.free_by >= node.closes_at:
                board.preempt(holder, _reason(node))


def crossed_by(board: Board, nodes: Iterable[NodeId], free_by: int) -> Reason | None:
    return next((_reason(node) for node in board.nodes_of(nodes) if free_by > node.closes_at), None)


def in_the_way(board: Board, job: Job, reservation: Reservation) -> Reason | None:
    start = max(reservation.promised_at, board.now)
    return crossed_by(board, reservation.placement, board.ask(job, start).free_by)


def keeps_waiting(board: Board, job: Job) -> Reason | None:
    """The window that the job must wait out, if it is too large for the nodes that stay open long enough."""
    free_by = board.ask(job, board.now).free_by
    closing = [node for node in board.closing if free_by > node.closes_at and suits(node.spec, job)]
    if not closing:
        return None
    staying = [node.spec for node in board.nodes.values() if node.in_service and free_by <= node.closes_at]
    if largest_job(staying, job) >= job.gpus:
        return None
    return _reason(min(closing, key=lambda node: node.closes_at))


def changes(board: Board) -> Iterator[int]:
    """When a notice falls due, or a window opens or closes."""
    for node in board.closing:
        yield from (time for window in node.spec.maintenance for time in window)
        yield from (node.closes_at - board.free_by(0, holder.grace_s) for holder in node.holders)


def _reason(node: NodeState) -> Reason:
    return Reason(Why.MAINTENANCE, node=node.id, at=node.closes_at)
