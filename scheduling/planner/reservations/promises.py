"""Reservations (rule 8): making a promise, keeping it, and the few things that void it."""

from bisect import bisect_left
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from scheduling.planner.decisions import Reason, Why
from scheduling.planner.nodes import NEVER, Ask, Holder, NodeState, Promise
from scheduling.planner.ordering.balance import is_funded
from scheduling.planner.ordering.shares import rivals
from scheduling.planner.placement.shapes import is_laid_out_for, suits
from scheduling.planner.pool_state import PoolState
from scheduling.planner.preemption.claims import (
    BETWEEN_ACCOUNTS,
    Claim,
    displaced_account,
    price,
    reason_to_yield,
    why_yields,
)
from scheduling.planner.preemption.victims import Room, cheapest_room, might_fit
from scheduling.planner.snapshot import Job, JobId, Reservation

from . import maintenance

# Making a promise


def earliest_room(
    state: PoolState, job: Job, claims: Mapping[Holder, Claim], *, may_take_kept: bool
) -> Room | None:
    """The room that opens first as the slices of the claimed runs end."""
    bookings = {hold.booking.starts_at for hold in state.holds.values()}
    closings = sorted({node.closes_at for node in state.closing} | bookings)
    times = sorted({holder.free_by for holder in claims})
    # A later start has more room, until the slice would run into the next maintenance window or booking.
    for _, stretch in groupby(times, lambda time: bisect_left(closings, state.ask(job, time).free_by)):
        if room := _earliest_among(list(stretch), state, job, claims, may_take_kept=may_take_kept):
            return room
    return None


def _earliest_among(
    times: Sequence[int], state: PoolState, job: Job, claims: Mapping[Holder, Claim], *, may_take_kept: bool
) -> Room | None:
    rooms: dict[int, Room | None] = {}

    def ask_at(time: int) -> Ask:
        return Ask(job, time, state.ask(job, time).free_by, may_take_kept, is_promise=True)

    def gone_by(time: int) -> dict[Holder, Claim]:
        return {holder: claim for holder, claim in claims.items() if holder.free_by <= time}

    def has_room_at(time: int) -> bool:
        rooms[time] = cheapest_room(state, ask_at(time), gone_by(time))
        return rooms[time] is not None

    if not might_fit(state, ask_at(times[-1]), claims):
        return None
    # `might_fit` finds the time cheaply. If a rival's share limits the victims, a full search finds a later
    # one.
    last = len(times) - 1
    first = bisect_left(times, True, hi=last, key=lambda time: might_fit(state, ask_at(time), gone_by(time)))
    if not has_room_at(times[first]):
        if first == last or not has_room_at(times[last]):
            return None
        first = bisect_left(times, True, lo=first + 1, hi=last, key=has_room_at)
    room = rooms[times[first]]
    return room if room and room.victims else None


def take(state: PoolState, job: Job, room: Room) -> None:
    """Gives the job the room: an earmark if every victim can have its notice now, or else a promise."""
    state.count_room_made()
    if not all(victim.open or victim.leaving for victim in room.victims):
        at = max(victim.free_by for victim in room.victims)
        give_notice_if_due(state, state.reserve(job, room.placement, at))
        return

    at = ready_at(state, room)
    displaced = set()
    # Smallest first: an account's last victim may take it below its weight, but no earlier one.
    for victim in sorted(room.victims, key=lambda victim: victim.job.gpus):
        why = room.victims[victim].why
        account = displaced_account(state, victim, job)
        if account and (why in BETWEEN_ACCOUNTS or why is Why.OWN_SHARE):
            displaced.add(account.id)
            why = why if why is Why.OWN_SHARE else Why.NO_OTHER_ROOM
        if why:
            state.preempt(victim, reason_to_yield(state, victim, job, why))
    state.reserve(job, room.placement, at, earmarked=True, displaced=frozenset(displaced))


def is_sooner_than_elsewhere(state: PoolState, job: Job, room: Room) -> bool:
    """Whether `take` would promise the job an earlier start than another of its pools has."""
    if job.promised_elsewhere is None:
        return True
    is_now = all(victim.open or victim.leaving for victim in room.victims)
    at = ready_at(state, room) if is_now else max(victim.free_by for victim in room.victims)
    return at < job.promised_elsewhere


def ready_at(state: PoolState, room: Room) -> int:
    """The start that can be promised if the room's victims all have their notice now."""
    soonest = state.now + state.settings.handover_s
    return max([soonest, *map(state.free_after_notice, room.victims)])


# Keeping it


def restore(state: PoolState, reservations: Sequence[Reservation], waiting: Iterable[Job]) -> None:
    """Puts the stored reservations into the pool's state, except those that something has voided."""
    if not reservations:
        return
    # A run that is being moved has its reservation before it has left.
    jobs = {job.id: job for job in (*waiting, *(holder.job for holder in state.leaving))}
    # Latest first: if a job has lengthened its slice into a later promise, its own is the one to go.
    for reservation in sorted(reservations, key=lambda r: (-r.promised_at, r.job)):
        job = _job_of(state, reservation, jobs)
        if job is None or not _is_unchanged(state, job, reservation):
            if reservation.job not in state.holders:
                state.decisions.voided[reservation.job] = Reason(Why.JOB_CHANGED)
        elif (node_id := _lost_node(state, job, reservation)) is not None:
            state.decisions.voided[job.id] = Reason(Why.NODE_LOST, node=node_id)
        elif reason := maintenance.in_the_way(state, job, reservation):
            state.decisions.voided[job.id] = reason
        else:
            _restore(state, job, reservation)
    for reservation in reservations:
        reason = state.decisions.voided.get(reservation.job)
        if reservation.earmarked and reason and reason.why is Why.JOB_CHANGED:
            _give_back(state, reservation)


def _job_of(state: PoolState, reservation: Reservation, jobs: Mapping[JobId, Job]) -> Job | None:
    """The job as it will run, unless it has left the queue or lost the booking that it was to run in."""
    job = jobs.get(reservation.job)
    if job is None or job.booking == reservation.booking:
        return job
    if reservation.booking is None or reservation.booking in state.holds:
        return replace(job, booking=reservation.booking)
    return None


def _give_back(state: PoolState, earmark: Reservation) -> None:
    """Earmarks the victims' own GPUs for them again, since the job that they yield to has changed or gone.

    Otherwise a job could win GPUs by changing after its victims had their notice.
    """
    victims = {h: None for node in state.nodes_of(earmark.placement) for h in node.holders if h.leaving}
    for victim in victims:
        job, nodes = replace(victim.job, booking=None), state.nodes_of(victim.run.placement)
        ask = state.ask(job, victim.free_by, may_take_kept=True)
        is_free = all(
            node.in_service and node.room(ask, {victim}) >= victim.run.placement[node.id] for node in nodes
        )
        can_restart = job.resumable and is_funded(job, state.shares[job.project]) and not state.is_capped(job)
        is_coming_back = victim.run.funded and victim.free_by != NEVER and job.id not in state.promises
        if is_free and can_restart and is_coming_back:
            run = victim.run
            state.reserve(job, run.placement, victim.free_by, earmarked=True, displaced=run.displaced)


def _is_unchanged(state: PoolState, job: Job, reservation: Reservation) -> bool:
    placement = reservation.placement
    gpus_by_node = [(node.spec, placement[node.id]) for node in state.nodes_of(placement)]
    return (
        job.gpus == sum(placement.values())
        and is_laid_out_for(job, gpus_by_node)
        and is_funded(job, state.shares[job.project])
        and all(suits(node, job) for node, _ in gpus_by_node)
    )


def _lost_node(state: PoolState, job: Job, reservation: Reservation) -> int | None:
    # Runs have already yielded for an earmark, so it survives an unreachable node until its promised time.
    is_patient = reservation.earmarked and state.now <= reservation.promised_at
    for node_id, gpus in reservation.placement.items():
        node = state.nodes.get(node_id)
        if node is None or node.spec.draining or node.spec.gpus < gpus:
            return node_id
        if not node.spec.reachable and not is_patient:
            return node_id
    return None


def _restore(state: PoolState, job: Job, reservation: Reservation) -> None:
    promise = state.reserve(
        job,
        reservation.placement,
        reservation.promised_at,
        earmarked=reservation.earmarked,
        displaced=reservation.displaced,
    )
    for node in state.nodes_of(promise.placement):
        if node.spec.reachable and (why := _obstacle(node, promise)):
            state.release(job)
            state.decisions.voided[job.id] = Reason(why, node=node.id if why is Why.NODE_LOST else None)
            return


def _obstacle(node: NodeState, promise: Promise) -> Why | None:
    """What, if anything, keeps the node from honouring the promise together with the later ones."""
    can_go = {h for h in node.holders if h.open or (h.leaving and h.free_by != NEVER)}
    if not _is_kept(promise, [node], can_go):
        return Why.NODE_LOST
    for other in node.promises.values():
        if other is not promise and not _is_kept(other, [node], can_go):
            is_damaged = node.spec.gpus < node.spec.installed_gpus
            return Why.NODE_LOST if is_damaged else Why.JOB_CHANGED
    return None


def earliest_first(state: PoolState) -> list[Promise]:
    return sorted(state.promises.values(), key=lambda promise: (promise.at, promise.job.id))


def is_ready(state: PoolState, promise: Promise) -> bool:
    ask = state.ask(promise.job, state.now, may_take_kept=True)
    return all(
        node.in_service and node.room(ask) >= promise.placement[node.id]
        for node in state.nodes_of(promise.placement)
    )


def give_notice_if_due(state: PoolState, promise: Promise) -> None:
    """Preempts the runs in the promise's way that could not leave in time if they were told any later."""
    nodes = state.nodes_of(promise.placement)
    due = {h: None for node in nodes for h in node.holders if h.open and h.free_by >= promise.at}
    if not due or not all(node.in_service for node in nodes):
        return

    job = promise.job
    # Prefer runs that can still leave in time. The others are needed only if a pass was missed.
    in_time = {holder: None for holder in due if state.free_after_notice(holder) <= promise.at}
    victims = _fewest_victims(state, promise, in_time if _is_kept(promise, nodes, in_time) else due)
    if not victims:
        return
    # The reasons count the job as asking, so an earmark must not count it as held too.
    state.release(job)
    displaced = set(promise.displaced)
    for victim in sorted(victims, key=lambda victim: victim.job.gpus):
        if account := displaced_account(state, victim, job):
            displaced.add(account.id)
        state.preempt(victim, _reason_to_make_way(state, victim, promise))

    at = max(promise.at, *(victim.free_by for victim in victims))
    if at > promise.at:
        state.decisions.voided[job.id] = Reason(Why.OUTAGE, at=at)
    state.reserve(job, promise.placement, at, earmarked=True, displaced=frozenset(displaced))


def _reason_to_make_way(state: PoolState, victim: Holder, promise: Promise) -> Reason:
    """The claim behind the promise if it still holds, or else the promise and the figures that back it."""
    job, project = promise.job, state.shares[promise.job.project]
    why = why_yields(state, victim, job) if job.booking is None else Why.BOOKING
    if why and why is not Why.NO_OTHER_ROOM:
        return reason_to_yield(state, victim, job, why)
    own_side, other_side = rivals(victim.project, project)
    own, other = own_side.figures(), other_side.figures(job.gpus)
    if other.standing < own.standing or (other.within_share and not own.within_share):
        return Reason(Why.PROMISE, other_job=job.id, at=promise.at, own=own, other=other)
    return Reason(Why.PROMISE, other_job=job.id, at=promise.at)


def _fewest_victims(state: PoolState, promise: Promise, due: Iterable[Holder]) -> list[Holder]:
    def cost(holder: Holder) -> float:
        return price(state, holder, why_yields(state, holder, promise.job) or Why.PROMISE)

    victims = dict.fromkeys(sorted(due, key=cost, reverse=True))
    for holder in list(victims):
        nodes = [node for node in state.nodes_of(holder.run.placement) if node.id in promise.placement]
        # A run spared now cannot leave in time later, so the promise must stop counting on its GPUs.
        holder.free_by = max(holder.free_by, promise.at + 1)
        del victims[holder]
        if not _is_kept(promise, nodes, victims):
            victims[holder] = None
    return list(victims)


def _is_kept(promise: Promise, nodes: Iterable[NodeState], gone: Container[Holder]) -> bool:
    return all(node.room_when_due(promise, gone) >= promise.placement[node.id] for node in nodes)


def next_notice_at(state: PoolState, promise: Promise) -> int:
    """When the next run in the promise's way must have its notice."""
    times = (
        promise.at - state.free_by(0, holder.grace_s)
        for node in state.nodes_of(promise.placement)
        for holder in node.holders
        if not holder.leaving
    )
    return min((time for time in times if time > state.now), default=NEVER)
