"""The room on one node, beside its bookings or within one. `NodeState.room` asks here if it has any.

A GPU is *committed* while a protection, a promise or a booking has it. A run past its slice commits nothing,
since it can be told to yield.
"""

from collections.abc import Container, Iterable
from typing import TYPE_CHECKING

from scheduling.planner.placement.resources import Load, gpus_left
from scheduling.planner.snapshot import BookingId, Job

if TYPE_CHECKING:
    from scheduling.planner.nodes import Ask, Hold, Holder, NodeState

# Takes each node's proportion of CPUs and memory, as booked GPUs do.
ANY_JOB = Job(id=-1, project=-1, user=-1, gpus=0, slice_s=0, grace_s=0, queued_at=0)


def beside_bookings(node: "NodeState", ask: "Ask", gone: Container["Holder"]) -> int:
    """For a job outside them, which may start at any time from now on: as soon as its victims have left."""
    job = ask.job
    return min(
        gpus_left(node.spec, [*_protected(node, time, job, gone), _booked(node, node.now, time + 1)], job)
        for time in _moments(node, node.now, ask.free_by)
    )


def within_booking(node: "NodeState", hold: "Hold", ask: "Ask") -> int:
    job, booking = ask.job, hold.booking
    # Its protection is cut short for maintenance, so it only needs the time to leave.
    leaves_by = ask.start + ask.free_by - booking.ends_at
    if not booking.starts_at <= ask.start < booking.ends_at or leaves_by >= node.closes_at:
        return 0
    loads = [(holder.job, gpus) for holder, gpus in node.holders.items() if not holder.leaving]
    loads += [(each.job, each.placement[node.id]) for each in node.promises.values() if each.job.id != job.id]
    own = [(other, gpus) for other, gpus in loads if other.booking == booking.id]
    # It may have more than its part of the CPUs and memory, but none of another booking's.
    others = _booked(node, ask.start, booking.ends_at, but=booking.id)
    unused = hold.placement[node.id] - sum(gpus for _, gpus in own)
    return min(unused, gpus_left(node.spec, [*own, others], job))


def uncommitted(node: "NodeState", job: Job, start: int, end: int, gone: Container["Holder"] = ()) -> int:
    """The GPUs that the job could have for all of this time. Its own booking does not count against it."""
    return min(
        gpus_left(
            node.spec,
            [*_protected(node, time, job, gone), _booked(node, time, time + 1, but=job.booking)],
            job,
        )
        for time in _moments(node, start, end)
    )


def for_booking(node: "NodeState", hold: "Hold", start: int, gone: Container["Holder"] = ()) -> int:
    """The GPUs that a booking can have from `start` on, counting those that it has here already."""
    key, end = hold.booking.id, hold.booking.ends_at
    rooms = [uncommitted(node, hold.job, start, end, gone)]
    # Another booking may follow it at once, but a promise must leave time for its last slices.
    for promise in node.promises.values():
        if end <= promise.at < hold.free_by and promise.job.booking is None:
            loads = [load for load in _protected(node, promise.at, hold.job, gone) if load[0].booking != key]
            rooms.append(gpus_left(node.spec, [*loads, _booked(node, start, end, but=key)]))
    return min(rooms)


def unbooked(node: "NodeState", start: int, end: int, *, but: BookingId) -> int:
    _, booked = _booked(node, start, end, but=but)
    return node.spec.gpus - booked


def is_committed(node: "NodeState", holder: "Holder", time: int) -> bool:
    """Whether the run's GPUs are committed then, other than as a part of its booking."""
    if (key := holder.job.booking) is not None and key in node.holds:
        return node.holds[key].booking.ends_at <= time < holder.run.slice_ends_at
    return holder.free_by > time and (holder.is_stuck or not (holder.open or holder.leaving))


def _protected(node: "NodeState", time: int, job: Job, gone: Container["Holder"]) -> list[Load]:
    promised = [load for load in node.promised_at(time, but=job) if load[0].booking not in node.holds]
    holders = [holder for holder in node.holders if holder not in gone and is_committed(node, holder, time)]
    return promised + [(holder.job, node.holders[holder]) for holder in holders]


def _booked(node: "NodeState", start: int, end: int, *, but: BookingId | None = None) -> Load:
    """The most that bookings have at any one moment from `start` until `end`."""
    holds = [(hold.booking, hold.placement[node.id]) for key, hold in node.holds.items() if key != but]
    return ANY_JOB, max(
        sum(gpus for booking, gpus in holds if booking.starts_at <= time < booking.ends_at)
        for time in _within(start, end, (booking.starts_at for booking, _ in holds))
    )


def _moments(node: "NodeState", start: int, end: int) -> set[int]:
    """Those at which most is committed: the first, and each at which a promise or a booking starts."""
    starts = [promise.at for promise in node.promises.values()]
    return _within(start, end, starts + [hold.booking.starts_at for hold in node.holds.values()])


def _within(start: int, end: int, times: Iterable[int]) -> set[int]:
    return {start, *(time for time in times if start < time < end)}
