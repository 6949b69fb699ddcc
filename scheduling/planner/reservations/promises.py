"""Reservations (rule 8): making a promise, keeping it, and the few things that void it."""

from bisect import bisect_left
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import groupby

from . import maintenance
from .board import Board
from .claims import BETWEEN_ACCOUNTS, Claim, displaced_account, price, reason_to_yield, why_yields
from .decisions import Reason, Why
from .limits import is_funded
from .nodes import NEVER, Ask, Holder, NodeState, Promise
from .shapes import suits
from .shares import rivals
from .snapshot import Job, Reservation
from .victims import Room, cheapest_room, might_fit

# Making a promise


def earliest_room(
    board: Board, job: Job, claims: Mapping[Holder, Claim], *, may_take_kept: bool
) -> Room | None:
    """The room that opens first as the slices of the claimed runs end."""
    closings = sorted({node.closes_at for node in board.closing})
    times = sorted({holder.free_by for holder in claims})
    # A later start has more room, until the slice would run into the next maintenance window.
    for _, stretch in groupby(times, lambda time: bisect_left(closings, board.ask(job, time).free_by)):
        if room := _earliest_among(list(stretch), board, job, claims, may_take_kept=may_take_kept):
            return room
    return None


def _earliest_among(
    times: Sequence[int], board: Board, job: Job, claims: Mapping[Holder, Claim], *, may_take_kept: bool
) -> Room | None:
    rooms: dict[int, Room | None] = {}

    def ask_at(time: int) -> Ask:
        return Ask(job, time, board.ask(job, time).free_by, may_take_kept, is_promise=True)

    def gone_by(time: int) -> dict[Holder, Claim]:
        return {holder: claim for holder, claim in claims.items() if holder.free_by <= time}

    def has_room_at(time: int) -> bool:
        rooms[time] = cheapest_room(board, ask_at(time), gone_by(time))
        return rooms[time] is not None

    if not might_fit(board, ask_at(times[-1]), claims):
        return None
    # Counting nodes finds the time cheaply. It is too hopeful only where a rival's share cuts a claim short.
    last = len(times) - 1
    first = bisect_left(times, True, hi=last, key=lambda time: might_fit(board, ask_at(time), gone_by(time)))
    if not has_room_at(times[first]):
        if first == last or not has_room_at(times[last]):
            return None
        first = bisect_left(times, True, lo=first + 1, hi=last, key=has_room_at)
    room = rooms[times[first]]
    return room if room and room.victims else None


def take(board: Board, job: Job, room: Room) -> None:
    """Gives the job the room: an earmark if every victim can have its notice now, or else a promise."""
    board.count_room_made()
    if not all(victim.open or victim.leaving for victim in room.victims):
        at = max(victim.free_by for victim in room.victims)
        give_notice_if_due(board, board.reserve(job, room.placement, at))
        return

    at = ready_at(board, room)
    displaced = set()
    # Smallest first: an account's last victim may take it below its weight, but no earlier one.
    for victim in sorted(room.victims, key=lambda victim: victim.job.gpus):
        why = room.victims[victim].why
        if why in BETWEEN_ACCOUNTS and (account := displaced_account(board, victim, job)):
            displaced.add(account.id)
            why = Why.NO_OTHER_ROOM
        if why:
            board.preempt(victim, reason_to_yield(board, victim, job, why))
    board.reserve(job, room.placement, at, earmarked=True, displaced=frozenset(displaced))


def ready_at(board: Board, room: Room) -> int:
    """The start that can be promised if the room's victims all have their notice now."""
    soonest = board.now + board.settings.handover_s
    return max([soonest, *map(board.free_after_notice, room.victims)])


# Keeping it


def restore(board: Board, reservations: Iterable[Reservation], waiting: Iterable[Job]) -> None:
    """Puts the stored reservations back on the board, except those that something has voided."""
    # A run that is being moved has its reservation before it has left.
    jobs = {job.id: job for job in (*waiting, *(holder.job for holder in board.leaving))}
    # Latest first: if a job has lengthened its slice into a later promise, its own is the one to go.
    for reservation in sorted(reservations, key=lambda r: (-r.promised_at, r.job)):
        job = jobs.get(reservation.job)
        if job is None or not _is_unchanged(board, job, reservation):
            if reservation.job not in board.holders:
                board.decisions.voided[reservation.job] = Reason(Why.JOB_CHANGED)
        elif (node_id := _lost_node(board, job, reservation)) is not None:
            board.decisions.voided[job.id] = Reason(Why.NODE_LOST, node=node_id)
        elif reason := maintenance.in_the_way(board, job, reservation):
            board.decisions.voided[job.id] = reason
        else:
            _restore(board, job, reservation)


def _is_unchanged(board: Board, job: Job, reservation: Reservation) -> bool:
    project = board.shares[job.project]
    return (
        job.gpus == sum(reservation.placement.values())
        and (not job.gpus_per_node or set(reservation.placement.values()) == {job.gpus_per_node})
        and is_funded(job, project)
        and all(suits(node.spec, job) for node in board.nodes_of(reservation.placement))
        and (job.slice_s <= board.settings.max_slice_s or board.long_slices.have_room_for(job.gpus, project))
    )


def _lost_node(board: Board, job: Job, reservation: Reservation) -> int | None:
    # Victims have paid for an earmark, so it outlasts a silence until its promise runs out.
    is_patient = reservation.earmarked and board.now <= reservation.promised_at
    for node_id, gpus in reservation.placement.items():
        node = board.nodes.get(node_id)
        if node is None or node.spec.draining or node.spec.gpus < gpus:
            return node_id
        if not node.spec.reachable and not is_patient:
            return node_id
    return None


def _restore(board: Board, job: Job, reservation: Reservation) -> None:
    promise = board.reserve(
        job,
        reservation.placement,
        reservation.promised_at,
        earmarked=reservation.earmarked,
        displaced=reservation.displaced,
    )
    for node in board.nodes_of(promise.placement):
        if node.spec.reachable and (why := _obstacle(node, promise)):
            board.release(job)
            board.decisions.voided[job.id] = Reason(why, node=node.id if why is Why.NODE_LOST else None)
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


def earliest_first(board: Board) -> list[Promise]:
    return sorted(board.promises.values(), key=lambda promise: (promise.at, promise.job.id))


def is_ready(board: Board, promise: Promise) -> bool:
    ask = board.ask(promise.job, board.now, may_take_kept=True)
    return all(
        node.in_service and node.room(ask) >= promise.placement[node.id]
        for node in board.nodes_of(promise.placement)
    )


def give_notice_if_due(board: Board, promise: Promise) -> None:
    """Preempts the runs in the promise's way that could not leave in time if they were told any later."""
    nodes = board.nodes_of(promise.placement)
    due = {h: None for node in nodes for h in node.holders if h.open and h.free_by >= promise.at}
    if not due or not all(node.in_service for node in nodes):
        return

    job = promise.job
    # A run that an earlier pass spared is too late by now. Only after an outage is such a run needed.
    in_time = {holder: None for holder in due if board.free_after_notice(holder) <= promise.at}
    victims = _fewest_victims(board, promise, in_time if _is_kept(promise, nodes, in_time) else due)
    if not victims:
        return
    # The reasons count the job as asking, so an earmark must not count it as held too.
    board.release(job)
    displaced = set(promise.displaced)
    for victim in sorted(victims, key=lambda victim: victim.job.gpus):
        if account := displaced_account(board, victim, job):
            displaced.add(account.id)
        board.preempt(victim, _reason_to_make_way(board, victim, promise))

    at = max(promise.at, *(victim.free_by for victim in victims))
    if at > promise.at:
        board.decisions.voided[job.id] = Reason(Why.OUTAGE, at=at)
    board.reserve(job, promise.placement, at, earmarked=True, displaced=frozenset(displaced))


def _reason_to_make_way(board: Board, victim: Holder, promise: Promise) -> Reason:
    """The claim behind the promise if it still holds, or else the promise and the figures that back it."""
    job, project = promise.job, board.shares[promise.job.project]
    if (why := why_yields(board, victim, job)) and why is not Why.NO_OTHER_ROOM:
        return reason_to_yield(board, victim, job, why)
    own_side, other_side = rivals(victim.project, project)
    own, other = own_side.figures(), other_side.figures(job.gpus)
    if other.standing < own.standing or (other.within_share and not own.within_share):
        return Reason(Why.PROMISE, other_job=job.id, at=promise.at, own=own, other=other)
    return Reason(Why.PROMISE, other_job=job.id, at=promise.at)


def _fewest_victims(board: Board, promise: Promise, due: Iterable[Holder]) -> list[Holder]:
    def cost(holder: Holder) -> float:
        return price(board, holder, why_yields(board, holder, promise.job) or Why.PROMISE)

    victims = dict.fromkeys(sorted(due, key=cost, reverse=True))
    for holder in list(victims):
        nodes = [node for node in board.nodes_of(holder.run.placement) if node.id in promise.placement]
        # Whoever is spared now cannot be preempted in time later.
        holder.free_by = max(holder.free_by, promise.at + 1)
        del victims[holder]
        if not _is_kept(promise, nodes, victims):
            victims[holder] = None
    return list(victims)


def _is_kept(promise: Promise, nodes: Iterable[NodeState], gone: Container[Holder]) -> bool:
    return all(node.room_when_due(promise, gone) >= promise.placement[node.id] for node in nodes)


def next_notice_at(board: Board, promise: Promise) -> int:
    """When the next run in the promise's way must have its notice."""
    times = (
        promise.at - board.free_by(0, holder.grace_s)
        for node in board.nodes_of(promise.placement)
        for holder in node.holders
        if not holder.leaving
    )
    return min((time for time in times if time > board.now), default=NEVER)
