"""Which of a project's jobs run in its booking. They outrank every run past its slice."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from scheduling.planner.decisions import Entry, Reason, Why
from scheduling.planner.nodes import NEVER, Ask, Hold, Holder, NodeState
from scheduling.planner.ordering.balance import is_funded
from scheduling.planner.ordering.queue_order import QueueOrder
from scheduling.planner.placement.packing import place
from scheduling.planner.placement.shapes import needs_of
from scheduling.planner.pool_state import PoolState
from scheduling.planner.preemption.claims import ALREADY_LEAVING, Claim, Claims, price, why_yields
from scheduling.planner.preemption.victims import Room, cheapest_room, cheapest_room_now
from scheduling.planner.reservations import promises
from scheduling.planner.snapshot import Job, JobId, Placement

from .calendar import opens_at
from .holding import in_use, keep_whole
from .room import for_booking, uncommitted


def serve(state: PoolState, hold: Hold, waiting: Sequence[Job], *, replacing: Collection[JobId]) -> None:
    booking = hold.booking
    if state.now < opens_at(state, hold):
        return
    for promise in promises.earliest_first(state):
        is_own = promise.job.booking == booking.id and promise.job.id not in state.holders
        if is_own and promises.is_ready(state, promise):
            _start(state, hold, promise.job, promise.placement)

    # A gang that has lost a node keeps its part of the booking while it leaves.
    returning = [holder.job for job_id in replacing if (holder := state.holders.get(job_id))]
    left = booking.gpus - in_use(state, hold).total()
    left -= sum(job.gpus for job in returning if job.booking == booking.id)
    no_room = set()
    for job in _in_turn(state, hold, waiting, replacing) if left > 0 else ():
        kind = job.gpus, job.grace_s, needs_of(job), job.id if job.id in replacing else None
        if job.gpus > left:
            continue
        if holder := state.holders.get(job.id):
            left -= job.gpus if _take_in(state, hold, holder) else 0
        elif kind not in no_room and _serve_waiting(state, hold, replace(job, booking=booking.id)):
            left -= job.gpus
        else:
            no_room.add(kind)


def _in_turn(state: PoolState, hold: Hold, waiting: Sequence[Job], replacing: Collection[JobId]) -> list[Job]:
    """The project's waiting and running jobs. The largest goes first, or any small one would keep it out."""
    project = state.shares[hold.booking.project]
    queued = [
        job
        for job in waiting
        if job.project == project.id and job.funded and job.id not in state.holders
        if not (
            (promise := state.promises.get(job.id)) and (promise.earmarked or promise.job.booking is not None)
        )
    ]
    holders = [
        holder
        for holder in (*state.funded[project], *state.spare)
        if holder.project is project and holder.job.funded and holder.reachable and not holder.leaving
        if holder.job.id not in state.decisions.entries
    ]
    # Their protection ends with a booking that this one continues. The two must act as one.
    staying = {holder.job.id for holder in holders if holder.run.slice_ends_at == hold.booking.starts_at}
    running = [each.job for each in holders if each.job.booking not in state.holds or each.job.id in staying]
    jobs = [*QueueOrder(state, queued), *sorted(running, key=lambda job: (job.queued_at, job.id))]
    return sorted(
        jobs, key=lambda job: (job.id not in staying, job.id not in replacing, -job.priority, -job.gpus)
    )


def _serve_waiting(state: PoolState, hold: Hold, job: Job) -> bool:
    if state.now < hold.booking.starts_at:
        return _promise_the_start(state, hold, job)
    # Near the end, it first looks for nodes on which nothing that follows would cut its slice short.
    if _may_outlast(state, hold, job):
        nodes = state.nodes_of(hold.placement)
        cut = {
            node.id for node in nodes if _room_to_outlast(state, node, job) < min(job.gpus, node.spec.gpus)
        }
        if cut and _find_gpus(state, hold, replace(job, excluded_nodes=job.excluded_nodes | cut)):
            return True
    return _find_gpus(state, hold, job)


def _find_gpus(state: PoolState, hold: Hold, job: Job) -> bool:
    # Where the job runs on other nodes, the booking follows it, and gives up as many unused GPUs.
    outsider = replace(job, booking=None, slice_s=hold.free_by - state.free_by(state.now, job.grace_s))
    may_stray = not hold.booking.whole_nodes or all(job.gpus % size == 0 for size in _sizes(state, hold))
    placement = place(state, state.ask(job, state.now))
    if placement := placement or (place(state, state.ask(outsider, state.now)) if may_stray else None):
        _start(state, hold, job, placement)
    elif room := _room_in(state, hold, job) or (
        _room_elsewhere(state, hold, outsider) if may_stray else None
    ):
        promises.take(state, job, room)
    else:
        return False
    _follow(state, hold, placement or state.promises[job.id].placement)
    return True


def _promise_the_start(state: PoolState, hold: Hold, job: Job) -> bool:
    """A job that comes too late for this is served once the booking has begun."""
    # It cannot start early, and the pass that starts it may be late.
    at = hold.booking.starts_at + state.settings.handover_s
    promise = state.promises.get(job.id)
    if min(promise.at if promise else NEVER, job.promised_elsewhere or NEVER) <= at:
        return False
    in_time = [holder for holder in _holders_on(state, hold) if holder.free_by <= at]
    if room := cheapest_room(state, state.ask(job, at), _claims(state, job, in_time)):
        promises.give_notice_if_due(state, state.reserve(job, room.placement, at))
        return True
    return False


def _room_in(state: PoolState, hold: Hold, job: Job) -> Room | None:
    return _room_among(state, job, _holders_on(state, hold))


def _room_elsewhere(state: PoolState, hold: Hold, outsider: Job) -> Room | None:
    """For a job that the booking's unused GPUs do not suit, or that they are too scattered for."""
    room = _room_among(state, outsider, state.holders.values())
    return room if room and promises.ready_at(state, room) < hold.booking.ends_at else None


def _room_among(state: PoolState, job: Job, holders: Iterable[Holder]) -> Room | None:
    leaving = set(state.leaving)
    claims = _claims(state, job, [holder for holder in holders if holder.open or holder in leaving])
    room = cheapest_room_now(state, job, claims, may_take_kept=True)
    return room if room and promises.is_sooner_than_elsewhere(state, job, room) else None


def _claims(state: PoolState, job: Job, holders: Iterable[Holder]) -> Claims:
    """Runs that would yield to the job anyway cost less."""
    return {
        holder: ALREADY_LEAVING
        if holder.leaving
        else Claim(Why.BOOKING, price(state, holder, why_yields(state, holder, job) or Why.BOOKING))
        for holder in holders
    }


def _holders_on(state: PoolState, hold: Hold) -> dict[Holder, None]:
    return {holder: None for node in state.nodes_of(hold.placement) for holder in node.holders}


def _sizes(state: PoolState, hold: Hold) -> set[int]:
    return {node.spec.installed_gpus for node in state.nodes_of(hold.placement)}


def _start(state: PoolState, hold: Hold, job: Job, placement: Placement) -> None:
    booking = hold.booking
    until = _protected_until(state, hold, job, placement)
    has_room = (
        _room_to_outlast(state, node, job) >= placement[node.id] for node in state.nodes_of(placement)
    )
    if _may_outlast(state, hold, job) and all(has_room):
        until = state.now + job.slice_s
    state.start(job, placement, Reason(Why.BOOKING, booking=booking.id), slice_ends_at=until)
    state.decisions.entries[job.id] = Entry(booking.id, until)


def _protected_until(state: PoolState, hold: Hold, job: Job, placement: Placement) -> int:
    closes_at = min(node.closes_at for node in state.nodes_of(placement))
    return min(hold.booking.ends_at, closes_at - state.free_by(0, job.grace_s))


def _may_outlast(state: PoolState, hold: Hold, job: Job) -> bool:
    """Whether the job's slice would end after the booking, and any other job of its project could have it."""
    ordinary = replace(job, booking=None)
    is_longer = state.now + job.slice_s > hold.booking.ends_at
    return is_longer and is_funded(ordinary, state.shares[job.project]) and not state.is_capped(ordinary)


def _room_to_outlast(state: PoolState, node: NodeState, job: Job) -> int:
    ask = Ask(job, state.now, state.free_by(state.now + job.slice_s, job.grace_s))
    if ask.free_by > node.closes_at:
        return 0
    return min(uncommitted(node, job, ask.start, ask.free_by), node.room_to_stay(ask))


def _take_in(state: PoolState, hold: Hold, holder: Holder) -> bool:
    """Whether a run that began outside the booking joins it. Before the start, whether it would."""
    booking, job, used = hold.booking, holder.job, in_use(state, hold)
    start, until = max(booking.starts_at, state.now), _protected_until(state, hold, job, holder.run.placement)
    if until <= start:
        return False
    until = max(until, holder.run.slice_ends_at)
    ask = Ask(job, start, state.free_by(until, job.grace_s))
    for node in state.nodes_of(holder.run.placement):
        gpus = used[node.id] + node.holders[holder]
        splits_a_node = (
            booking.whole_nodes and hold.placement.get(node.id, 0) < gpus < node.spec.installed_gpus
        )
        if (
            splits_a_node
            or not node.in_service
            or for_booking(node, hold, start, {holder, *hold.joining}) < gpus
        ):
            return False
        if node.room_to_stay(ask, {holder}) < node.holders[holder]:
            return False

    holder.open, holder.free_by = False, ask.free_by
    if booking.starts_at <= state.now:
        state.decisions.entries[job.id] = Entry(booking.id, until)
        hold.joining.add(holder)
        _follow(state, hold, holder.run.placement)
    return True


def _follow(state: PoolState, hold: Hold, placement: Placement) -> None:
    used = in_use(state, hold)
    if any(used[node_id] > hold.placement.get(node_id, 0) for node_id in placement):
        keep_whole(state, hold)
