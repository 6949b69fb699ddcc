"""What bookings mean for other jobs. `NodeState.room` is what stops a protection from running into one."""

from collections.abc import Container, Iterable, Iterator

from scheduling.planner.decisions import Reason, Why
from scheduling.planner.nodes import Ask, Hold, Holder, NodeState
from scheduling.planner.placement.packing import place, rooms_in
from scheduling.planner.pool_state import PoolState
from scheduling.planner.snapshot import Job, Placement

from .room import uncommitted


def void_promises_in_the_way(state: PoolState) -> None:
    """No promise is made across a booking. But a job can lengthen its slice, and a booking lose a node."""
    latest_first = sorted(state.promises.values(), key=lambda promise: (-promise.at, promise.job.id))
    for promise in latest_first if state.holds else ():
        job = promise.job
        ask = state.ask(job, max(promise.at, state.now))
        nodes = [node for node in state.nodes_of(promise.placement) if node.spec.reachable]
        if job.booking is not None:
            is_kept = all(node.room_by_calendar(ask) >= promise.placement[node.id] for node in nodes)
            reason = None if is_kept else Reason(Why.JOB_CHANGED)
        else:
            reason = _crossed(state, ask, {node.id: promise.placement[node.id] for node in nodes})
        if reason:
            state.release(job)
            state.decisions.voided[job.id] = reason


def crossed_by(state: PoolState, holder: Holder, free_by: int) -> Reason | None:
    """The booking that would lack GPUs if the run were protected for longer."""
    return _crossed(state, Ask(holder.job, state.now, free_by), holder.run.placement, {holder})


def _crossed(state: PoolState, ask: Ask, placement: Placement, gone: Container[Holder] = ()) -> Reason | None:
    crossed = [
        node
        for node in state.nodes_of(placement)
        if any(_overlaps(hold, ask) for hold in node.holds.values())
        and uncommitted(node, ask.job, ask.start, ask.free_by, gone) < placement[node.id]
    ]
    return _first_on(crossed, ask) if crossed else None


def keeps_waiting(state: PoolState, job: Job) -> Reason | None:
    """The booking that keeps the job off GPUs that are free, or leaves too few others for it."""
    ask = state.ask(job, state.now, may_take_kept=True)
    booked = [node for node in state.nodes.values() if node.booked_at < ask.free_by]
    if not booked:
        return None
    unhindered = Ask(job, ask.start, ask.free_by, may_take_kept=True, is_spare=True)
    if placement := place(state, unhindered):
        return None if place(state, ask) else _first_on(state.nodes_of(placement), ask)
    is_too_large = _fits_in_empty_pool(state, unhindered) and not _fits_in_empty_pool(state, ask)
    return _first_on(booked, ask) if is_too_large else None


def changes(state: PoolState) -> Iterator[int]:
    for hold in state.holds.values():
        yield from (opens_at(state, hold), hold.booking.starts_at, hold.booking.ends_at)


def opens_at(state: PoolState, hold: Hold) -> int:
    """When waiting jobs are promised the booking's start: in time for a notice with the longest grace."""
    return hold.booking.starts_at - state.free_by(0, state.settings.max_grace_s)


def _fits_in_empty_pool(state: PoolState, ask: Ask) -> bool:
    nodes, gone = state.nodes.values(), set(state.holders.values())
    return any(shape.fits(ask.job, rooms_in(shape, nodes, ask, gone)) for shape in state.shapes.of(ask.job))


def _overlaps(hold: Hold, ask: Ask) -> bool:
    booking = hold.booking
    return booking.id != ask.job.booking and booking.starts_at < ask.free_by and ask.start < booking.ends_at


def _first_on(nodes: Iterable[NodeState], ask: Ask) -> Reason:
    bookings = [hold.booking for node in nodes for hold in node.holds.values() if _overlaps(hold, ask)]
    first = min(bookings, key=lambda booking: (booking.starts_at, booking.id))
    return Reason(Why.BOOKING, booking=first.id, at=first.starts_at)
