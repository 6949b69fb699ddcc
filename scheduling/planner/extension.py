"""Whether a running job may extend its slice."""

from dataclasses import replace

from . import maintenance
from .board import Board
from .claims import why_yields
from .decisions import Decisions, Reason, Why
from .limits import slice_cost
from .nodes import Holder
from .planning import plan
from .shares import rivals
from .snapshot import Job, JobId, Snapshot


def refusal_to_extend(snapshot: Snapshot, job_id: JobId, seconds: int) -> Reason | None:
    """Why a slice cannot run `seconds` past its end, or past now if that is later. None if it can."""
    # A job that is only being patient has its claim all the same.
    snapshot = replace(snapshot, settings=replace(snapshot.settings, patience_s=0))
    board = Board(snapshot)
    holder = board.holders[job_id]
    slice_ends_at = max(holder.run.slice_ends_at, board.now) + seconds
    return (
        _notice_given(holder)
        or _drain(board, holder)
        or maintenance.crossed_by(board, holder.run.placement, board.free_by(slice_ends_at, holder.grace_s))
        or _limits(board, holder, seconds, slice_ends_at)
        or _others_waiting(snapshot, board, holder, slice_ends_at)
        or _jumped_the_queue(snapshot, board, holder, slice_ends_at)
    )


def _notice_given(holder: Holder) -> Reason | None:
    return Reason(Why.BEING_FREED, at=holder.run.kill_at) if holder.leaving else None


def _drain(board: Board, holder: Holder) -> Reason | None:
    for node in board.nodes_of(holder.run.placement):
        if node.spec.draining:
            return Reason(Why.DRAIN, node=node.id)
    return None


def _limits(board: Board, holder: Holder, seconds: int, slice_ends_at: int) -> Reason | None:
    job, project = holder.job, holder.project
    # While a slice runs, its grace is set aside already.
    grace_s = 0 if holder.run.slice_ends_at > board.now else job.grace_s
    if not holder.run.funded or job.gpus * (seconds + grace_s) > project.balance:
        return Reason(Why.OUT_OF_BUDGET)
    is_long = max(slice_ends_at - board.now, job.slice_s) > board.settings.max_slice_s
    if is_long and not board.is_long(holder) and not board.long_slices.have_room_for(job.gpus, project):
        return Reason(Why.LONG_SLICE_CAP)
    return None


def _others_waiting(snapshot: Snapshot, board: Board, holder: Holder, slice_ends_at: int) -> Reason | None:
    """Asks the planner itself what the extension would take from others."""
    job_id = holder.job.id
    waiting = {job.id: job for job in snapshot.waiting}

    as_it_is = plan(snapshot)
    extended = plan(_with_slice_end(snapshot, job_id, slice_ends_at))
    for reservation in snapshot.reservations:
        if reservation.job in extended.voided and reservation.job not in as_it_is.voided:
            return Reason(Why.PROMISE, other_job=reservation.job, at=reservation.promised_at)

    if_over = plan(_with_slice_end(snapshot, job_id, min(holder.run.slice_ends_at, board.now)))
    for decisions in (as_it_is, if_over):
        # Repacking is a convenience for the pool, and no claim.
        if (reason := _preemption_of(decisions, job_id)) and reason.why is not Why.REPACK:
            if reason.why is Why.PROMISE or reason.other_job is None:
                return reason
            return _better_claim(board, holder, waiting[reason.other_job])

    free_by = board.free_by(slice_ends_at, holder.grace_s)
    stored = {reservation.job for reservation in snapshot.reservations}
    for reservation in as_it_is.reservations:
        # A run that is being moved has a reservation too, but on free GPUs.
        job = waiting.get(reservation.job)
        is_in_the_way = (
            reservation.promised_at < free_by and reservation.placement.keys() & holder.run.placement
        )
        if job and job.id not in stored and is_in_the_way and why_yields(board, holder, job):
            return _better_claim(board, holder, job)
    return None


def _jumped_the_queue(snapshot: Snapshot, board: Board, holder: Holder, slice_ends_at: int) -> Reason | None:
    """A quick run may stay only if it would start now as an ordinary job with that slice (rule 7)."""
    if not holder.run.quick:
        return None
    ordinary = replace(holder.job, slice_s=slice_ends_at - board.now, requeued_at=board.now)
    # `_limits` has seen that the balance, with what the run has set aside, covers it.
    accounts = [
        replace(account, free_balance=account.free_balance + slice_cost(ordinary))
        if account.id == ordinary.project and account.free_balance is not None
        else account
        for account in snapshot.accounts
    ]
    runs = [run for run in snapshot.runs if run is not holder.run]
    decisions = plan(replace(snapshot, accounts=accounts, runs=runs, waiting=[*snapshot.waiting, ordinary]))
    if any(start.job == ordinary.id for start in decisions.starts):
        return None
    waiting = {job.id: job for job in snapshot.waiting}
    for start in decisions.starts:
        if start.funded and start.placement.keys() & holder.run.placement:
            return _better_claim(board, holder, waiting[start.job])
    return Reason(Why.QUICK)


def _with_slice_end(snapshot: Snapshot, job_id: JobId, slice_ends_at: int) -> Snapshot:
    runs = [
        replace(run, slice_ends_at=slice_ends_at) if run.job.id == job_id else run for run in snapshot.runs
    ]
    return replace(snapshot, runs=runs)


def _preemption_of(decisions: Decisions, job_id: JobId) -> Reason | None:
    return next((notice.reason for notice in decisions.preemptions if notice.job == job_id), None)


def _better_claim(board: Board, holder: Holder, job: Job) -> Reason:
    if job.project == holder.job.project:
        return Reason(Why.BETTER_CLAIM, other_job=job.id)
    own, other = rivals(holder.project, board.shares[job.project])
    return Reason(Why.BETTER_CLAIM, other_job=job.id, own=own.figures(), other=other.figures(job.gpus))
