"""One pass, in order of precedence: slice, drain, promise, replacement, quick job, share, standing."""

from collections.abc import Iterable, Sequence

from . import maintenance, promises, quick, quick_reserve, replacing
from .board import Board
from .decisions import Decisions, Reason, Why
from .limits import is_funded
from .line import Line
from .nodes import Ask
from .placement import place
from .reprieves import spare_needless_victims
from .shapes import needs_of
from .snapshot import Job, Reservation, Snapshot
from .turns import Turns
from .waits import LONG_SLICE_CAP, NO_NODES, NO_SPARE_GPUS, PAUSED, Waits

# Standings drift in a way that one snapshot cannot foresee, so waiting jobs are looked at this often.
RECHECK_S = 600


def plan(snapshot: Snapshot) -> Decisions:
    """Decides which jobs start, which runs yield, and what is promised."""
    # Slices need no step: only a run past its slice is ever `open` to a notice.
    board = Board(snapshot)
    if snapshot.paused:
        board.decisions.waits = {job.id: PAUSED for job in Line(board, snapshot.waiting)}
        board.decisions.voided = {reservation.job: PAUSED for reservation in snapshot.reservations}
    else:
        _decide(board, snapshot)
    board.decisions.figures = {share.id: share.figures() for share in board.shares.values()}
    return board.decisions


def _decide(board: Board, snapshot: Snapshot) -> None:
    _empty_draining_nodes(board)
    maintenance.empty_in_time(board)

    promises.restore(board, snapshot.reservations, snapshot.waiting)
    held_until = replacing.hold_healthy_nodes(board, snapshot.replacements, snapshot.waiting)
    _keep_promises(board)
    for job in _still_waiting(board, snapshot.waiting) if held_until else ():
        if job.id in held_until:
            replacing.find_replacement(board, job)

    quick_reserve.keep_gpus_free(board)
    quick.serve_quick_jobs(board, _still_waiting(board, snapshot.waiting))

    turns = Turns(board)
    spare_jobs = _serve_funded_jobs(board, turns, _still_waiting(board, snapshot.waiting))
    spare_needless_victims(board)
    _serve_spare_jobs(board, spare_jobs)

    decisions = board.decisions
    decisions.reservations = [
        Reservation(promise.job.id, promise.placement, promise.at, promise.earmarked, promise.displaced)
        for promise in board.promises.values()
    ]
    for job_id in (held_until.keys() & decisions.waits.keys()) - board.promises.keys():
        decisions.waits[job_id] = Reason(Why.REPLACEMENT, at=held_until[job_id])
    foreseen = [*turns.patient.values(), *held_until.values()]
    decisions.wake_at = board.now if board.is_cut_short else _next_change(board, foreseen)


def _still_waiting(board: Board, jobs: Sequence[Job]) -> Sequence[Job]:
    return [job for job in jobs if job.id not in board.holders] if board.decisions.starts else jobs


def _empty_draining_nodes(board: Board) -> None:
    """Rule 9. That nothing starts there follows from `NodeState.in_service`."""
    for node in board.nodes.values():
        if node.spec.draining:
            for holder in node.holders:
                if holder.open:
                    board.preempt(holder, Reason(Why.DRAIN, node=node.id))


def _keep_promises(board: Board) -> None:
    # Notices come first: until a run has its notice, it stands in the way of every promise on its node.
    for promise in promises.earliest_first(board):
        promises.give_notice_if_due(board, promise)
    for promise in promises.earliest_first(board):
        job = promise.job
        if job.id not in board.holders and promises.is_ready(board, promise):
            is_quick = quick.is_quick_sized(job, board.settings) and (
                job.user not in quick.people_with_a_quick_run(board)
            )
            reason = Reason(Why.RESERVED, at=promise.at)
            board.start(job, promise.placement, reason, quick=is_quick, displaced=promise.displaced)


def _serve_funded_jobs(board: Board, turns: Turns, jobs: Iterable[Job]) -> list[Job]:
    """Gives each funded job its turn. Returns the jobs that can only run as spare."""
    spare_jobs = [job for job in jobs if not job.funded]
    waits, reasons = Waits(board, turns.patient), board.decisions.waits
    max_slice_s = board.settings.max_slice_s
    for job in Line(board, [job for job in jobs if job.funded]):
        project = board.shares[job.project]
        if promise := board.promises.get(job.id):
            # An earmarked job waits for its own GPUs, or its victims would have yielded for nothing.
            if not promise.earmarked:
                turns.take_turn(job)
        elif not is_funded(job, project):
            spare_jobs.append(job)
            continue
        elif job.slice_s > max_slice_s and not board.long_slices.have_room_for(job.gpus, project):
            reasons[job.id] = LONG_SLICE_CAP
            continue
        else:
            turns.take_turn(job)
        if job.id not in board.holders:
            reasons[job.id] = waits.reason_for(job)
    return spare_jobs


def _serve_spare_jobs(board: Board, jobs: Iterable[Job]) -> None:
    """Spare jobs take what is left, and preempt nobody."""
    no_room = set()
    for job in Line(board, jobs):
        if job.gpus <= board.free_gpus and not board.is_cut_short:
            kind = job.gpus, job.grace_s, needs_of(job)
            if kind not in no_room and _start_as_spare(board, job):
                continue
            no_room.add(kind)
        board.decisions.waits[job.id] = NO_SPARE_GPUS if board.shapes.of(job) else NO_NODES


def _start_as_spare(board: Board, job: Job) -> bool:
    # It must outlast the next pass, or it would start only to be given notice.
    free_by = board.free_by(board.now + board.settings.handover_s + 1, board.grace_s(job, funded=False))
    placement = place(board, Ask(job, board.now, free_by, quick_reserve.may_take_kept(board, job)))
    if placement:
        board.start(job, placement, Reason(Why.SPARE), funded=False)
        quick_reserve.top_up(board)
    return placement is not None


def _next_change(board: Board, foreseen: Iterable[int]) -> int | None:
    now = board.now
    is_wanted = board.decisions.waits or any(node.spec.draining for node in board.nodes.values())
    if not (is_wanted or board.closing):
        return None
    times = [now + RECHECK_S, *foreseen, *maintenance.changes(board)]
    times += [holder.run.slice_ends_at for holder in board.holders.values() if not holder.open]
    for holder in board.leaving:
        kill_at = holder.free_by - board.settings.handover_s
        times += kill_at, kill_at + board.settings.stuck_after_s
    for promise in board.promises.values():
        times += promises.next_notice_at(board, promise), promise.at + 1
    return min(time for time in times if time > now)
