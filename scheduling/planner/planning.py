"""One pass. By precedence: slice, drain, booking, promise, replacement, quick job, share, standing."""

from collections.abc import Iterable, Sequence

from .bookings import calendar, holding, lending, serving
from .bookings.withheld import withheld_from
from .decisions import Decisions, Reason, Why
from .holdings import Holdings
from .nodes import Ask
from .ordering import quick_jobs, quick_reserve
from .ordering.balance import is_funded
from .ordering.queue_order import QueueOrder
from .ordering.turns import Turns
from .placement.packing import place
from .placement.shapes import needs_of
from .pool_state import PoolState
from .preemption import own_share
from .preemption.needless_victims import spare_needless_victims
from .reservations import maintenance, promises, replacing
from .snapshot import Job, Placement, Reservation, Snapshot
from .waits import FUNDED_ELSEWHERE, NO_NODES, NO_SPARE_GPUS, PAUSED, Waits

# Standings drift in a way that one snapshot cannot foresee, so waiting jobs are looked at this often.
RECHECK_S = 600


def plan(snapshot: Snapshot, *, explain: bool = True, holdings: Holdings | None = None) -> Decisions:
    """Decides which jobs start, which runs yield, and what is promised.

    The options save time and change no decision. Without `explain`, `waits`, `figures` and `withheld`
    stay empty. A caller that plans many times may hand the same `holdings` to each pass.
    """
    # Slices need no step: only a run past its slice is ever `open` to a notice.
    state = PoolState(snapshot, holdings)
    if snapshot.paused:
        state.decisions.voided = {reservation.job: PAUSED for reservation in snapshot.reservations}
        if explain:
            state.decisions.waits = {job.id: PAUSED for job in QueueOrder(state, snapshot.waiting)}
    else:
        _decide(state, snapshot, explain)
    if explain:
        state.decisions.figures = {share.id: share.figures() for share in state.shares.values()}
        for booking in snapshot.bookings:
            state.decisions.withheld[booking.id] = withheld_from(state, booking, paused=snapshot.paused)
    return state.decisions


def _decide(state: PoolState, snapshot: Snapshot, explain: bool) -> None:
    _empty_draining_nodes(state)
    maintenance.empty_in_time(state)

    promises.restore(state, snapshot.reservations, snapshot.waiting)
    held_until = replacing.hold_healthy_nodes(state, snapshot.replacements, snapshot.waiting)
    for hold in state.holds.values():
        holding.keep_whole(state, hold)
    calendar.void_promises_in_the_way(state)
    _keep_promises(state)
    for hold in state.holds.values():
        serving.serve(state, hold, snapshot.waiting, replacing=held_until)
    for job in _still_waiting(state, snapshot.waiting) if held_until else ():
        if job.id in held_until:
            replacing.find_replacement(state, job)

    quick_reserve.keep_gpus_free(state)
    quick_jobs.serve_quick_jobs(state, _still_waiting(state, snapshot.waiting))

    turns = Turns(state, replacing=held_until)
    for job in own_share.overdue_jobs(state, _still_waiting(state, snapshot.waiting)):
        turns.take_turn(job)
    spare_jobs = _serve_funded_jobs(state, turns, _still_waiting(state, snapshot.waiting), explain)
    spare_needless_victims(state)
    if explain or _any_fits_as_spare(state, spare_jobs):
        _serve_spare_jobs(state, spare_jobs, explain)
    if not (turns.patient or state.is_cut_short):
        _protect_again(state)
    _lend_empty_nodes(state, snapshot.waiting)

    decisions = state.decisions
    decisions.reservations = [
        Reservation(each.job.id, each.placement, each.at, each.earmarked, each.displaced, each.job.booking)
        for each in state.promises.values()
    ]
    for job_id in (held_until.keys() & decisions.waits.keys()) - state.promises.keys():
        decisions.waits[job_id] = Reason(Why.REPLACEMENT, at=held_until[job_id])
    foreseen = [*turns.patient.values(), *held_until.values()]
    anyone_waits = len(snapshot.waiting) > len(decisions.starts)
    decisions.wake_at = state.now if state.is_cut_short else _next_change(state, foreseen, anyone_waits)


def _still_waiting(state: PoolState, jobs: Sequence[Job]) -> Sequence[Job]:
    return [job for job in jobs if job.id not in state.holders] if state.decisions.starts else jobs


def _empty_draining_nodes(state: PoolState) -> None:
    """Gives notice to runs past their slices on draining nodes (rule 9). `in_service` blocks new starts."""
    for node in state.nodes.values():
        if node.spec.draining:
            for holder in node.holders:
                if holder.open and not holder.job.in_reservation:
                    state.preempt(holder, Reason(Why.DRAIN, node=node.id))


def _keep_promises(state: PoolState) -> None:
    # Notices come first: until a run has its notice, it stands in the way of every promise on its node.
    for promise in promises.earliest_first(state):
        promises.give_notice_if_due(state, promise)
    for promise in promises.earliest_first(state):
        job = promise.job
        if job.id not in state.holders and job.booking is None and promises.is_ready(state, promise):
            is_quick = quick_jobs.is_quick_sized(job, state.settings) and (
                job.user not in quick_jobs.people_with_a_quick_run(state)
            )
            reason = Reason(Why.RESERVED, at=promise.at)
            state.start(job, promise.placement, reason, quick=is_quick, displaced=promise.displaced)


def _serve_funded_jobs(state: PoolState, turns: Turns, jobs: Sequence[Job], explain: bool) -> list[Job]:
    """Gives each funded job its turn. Returns the jobs that can only run as spare."""
    spare_jobs = [job for job in jobs if not job.funded]
    waits, reasons = Waits(state, turns.patient), state.decisions.waits
    for job in QueueOrder(state, [job for job in jobs if job.funded]):
        project = state.shares[job.project]
        if promise := state.promises.get(job.id):
            # An earmarked job waits for its own GPUs, or its victims would have yielded for nothing.
            if not promise.earmarked and promise.job.booking is None:
                turns.take_turn(job)
        elif not is_funded(job, project):
            if not job.funded_elsewhere:
                spare_jobs.append(job)
            elif explain:
                reasons[job.id] = FUNDED_ELSEWHERE
            continue
        elif state.is_capped(job):
            if explain:
                reasons[job.id] = waits.capped(job)
            continue
        else:
            turns.take_turn(job)
        if explain and job.id not in state.holders:
            reasons[job.id] = waits.reason_for(job)
    return spare_jobs


def _serve_spare_jobs(state: PoolState, jobs: Iterable[Job], explain: bool) -> None:
    """Spare jobs take what is left, and preempt nobody."""
    no_room = set()
    for job in QueueOrder(state, jobs):
        if job.gpus <= state.free_gpus and not state.is_cut_short:
            kind = _spare_kind(job)
            if kind not in no_room and (placement := _place_as_spare(state, job)):
                state.start(job, placement, Reason(Why.SPARE), funded=False)
                quick_reserve.top_up(state)
                continue
            no_room.add(kind)
        if explain:
            state.decisions.waits[job.id] = NO_SPARE_GPUS if state.shapes.of(job) else NO_NODES


def _any_fits_as_spare(state: PoolState, jobs: Iterable[Job]) -> bool:
    kinds = {_spare_kind(job): job for job in jobs if job.gpus <= state.free_gpus}
    return any(_place_as_spare(state, job) for job in kinds.values())


def _spare_kind(job: Job) -> tuple:
    """Spare jobs of one kind fit in the same places."""
    return job.gpus, job.grace_s, needs_of(job)


def _place_as_spare(state: PoolState, job: Job) -> Placement | None:
    # A spare run must be able to stay past the next pass, or it would start only to be given notice.
    free_by = state.free_by(state.now + state.settings.handover_s + 1, state.grace_s(job, funded=False))
    return place(state, Ask(job, state.now, free_by, quick_reserve.may_take_kept(state, job), is_spare=True))


def _lend_empty_nodes(state: PoolState, waiting: Sequence[Job]) -> None:
    """The next pass, which is asked for at once, gives them out."""
    unserved = (job for job in waiting if job.id not in state.holders and job.id not in state.promises)
    if state.holds and not state.is_cut_short and any(job.funded for job in unserved):
        moved = [lending.free_empty_nodes(state, hold) for hold in state.holds.values()]
        state.is_cut_short = any(moved)


def _protect_again(state: PoolState) -> None:
    """Restores protection to uninterrupted runs whose GPUs no other job wants.

    This step comes last, so that every job with a claim on such a run has had its turn.
    """
    for holder in state.holders.values():
        if (until := holder.run.protection_due_until) and holder.open:
            job, free_by = holder.job, state.free_by(until, holder.grace_s)
            is_unwanted = all(
                node.in_service and not node.promises and node.held_for is None and free_by <= node.closes_at
                for node in state.nodes_of(holder.run.placement)
            )
            is_unwanted = is_unwanted and not calendar.crossed_by(state, holder, free_by)
            if is_unwanted and state.cap.allows(job.gpus, until - state.now, holder.project):
                state.cap.add(job.gpus, holder.project)
                state.decisions.protected_again.append(job.id)


def _next_change(state: PoolState, foreseen: Iterable[int], anyone_waits: bool) -> int | None:
    now = state.now
    is_wanted = anyone_waits or any(node.spec.draining for node in state.nodes.values())
    if not (is_wanted or state.closing or state.holds):
        return None
    times = [now + RECHECK_S, *foreseen, *maintenance.changes(state), *calendar.changes(state)]
    times += [holder.run.slice_ends_at for holder in state.in_slice]
    for holder in state.leaving:
        kill_at = holder.free_by - state.settings.handover_s
        times += kill_at, kill_at + state.settings.stuck_after_s
    for promise in state.promises.values():
        times += promises.next_notice_at(state, promise), promise.at + 1
    return min([time for time in times if time > now])
