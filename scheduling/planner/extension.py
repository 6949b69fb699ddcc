"""Whether a running job may extend its slice."""

from dataclasses import replace

from .bookings import calendar
from .decisions import Decisions, Reason, Why
from .nodes import Holder
from .ordering.balance import slice_cost
from .ordering.shares import rivals
from .planning import plan
from .pool_state import PoolState
from .preemption.claims import why_yields
from .reservations import maintenance
from .snapshot import Job, JobId, Snapshot


def refusal_to_extend(snapshot: Snapshot, job_id: JobId, seconds: int) -> Reason | None:
    """Why a slice cannot run `seconds` past its end, or past now if that is later. None if it can."""
    # Turn patience off: a job that would wait a little before preempting still has a claim on the run.
    snapshot = replace(snapshot, settings=replace(snapshot.settings, patience_s=0))
    state = PoolState(snapshot)
    holder = state.holders[job_id]
    slice_ends_at = max(holder.run.slice_ends_at, state.now) + seconds
    free_by = state.free_by(slice_ends_at, holder.grace_s)
    return (
        _notice_given(holder)
        or _drain(state, holder)
        or maintenance.crossed_by(state, holder.run.placement, free_by)
        or calendar.crossed_by(state, holder, free_by)
        or _limits(state, holder, seconds, slice_ends_at)
        or _others_waiting(snapshot, state, holder, slice_ends_at)
        or _jumped_the_queue(snapshot, state, holder, slice_ends_at)
    )


def _notice_given(holder: Holder) -> Reason | None:
    return Reason(Why.BEING_FREED, at=holder.run.kill_at) if holder.leaving else None


def _drain(state: PoolState, holder: Holder) -> Reason | None:
    for node in state.nodes_of(holder.run.placement):
        if node.spec.draining:
            return Reason(Why.DRAIN, node=node.id)
    return None


def _limits(state: PoolState, holder: Holder, seconds: int, slice_ends_at: int) -> Reason | None:
    job, project = holder.job, holder.project
    # While a slice runs, its grace is set aside already.
    grace_s = 0 if holder.run.slice_ends_at > state.now else job.grace_s
    # An uninterrupted run sets nothing more aside. It is protected for as long as the budget lasts.
    cost = 0 if job.covered_s else job.gpus * (seconds + grace_s)
    if not holder.run.funded or cost > project.balance:
        return Reason(Why.OUT_OF_BUDGET)
    protected_s = max(slice_ends_at - state.now, job.slice_s)
    if not state.is_long(holder) and not state.cap.allows(job.gpus, protected_s, project):
        return state.cap.reason(project)
    return None


def _others_waiting(
    snapshot: Snapshot, state: PoolState, holder: Holder, slice_ends_at: int
) -> Reason | None:
    """Why the extension would harm a waiting job, or None. Compares plans with and without it."""
    job_id = holder.job.id
    waiting = {job.id: job for job in snapshot.waiting}

    as_it_is = plan(snapshot)
    extended = plan(_with_slice_end(snapshot, job_id, slice_ends_at))
    for reservation in snapshot.reservations:
        if reservation.job in extended.voided and reservation.job not in as_it_is.voided:
            return Reason(Why.PROMISE, other_job=reservation.job, at=reservation.promised_at)

    if_over = plan(_with_slice_end(snapshot, job_id, min(holder.run.slice_ends_at, state.now)))
    for decisions in (as_it_is, if_over):
        # A move for repacking only tidies the pool, so it is no reason to refuse.
        if (reason := _preemption_of(decisions, job_id)) and reason.why is not Why.REPACK:
            if reason.why is Why.PROMISE or reason.other_job is None:
                return reason
            return _better_claim(state, holder, waiting[reason.other_job])

    free_by = state.free_by(slice_ends_at, holder.grace_s)
    stored = {reservation.job for reservation in snapshot.reservations}
    for reservation in as_it_is.reservations:
        # A run that is being moved has a reservation too, but on free GPUs.
        job = waiting.get(reservation.job)
        is_in_the_way = (
            reservation.promised_at < free_by and reservation.placement.keys() & holder.run.placement
        )
        if job and job.id not in stored and is_in_the_way and why_yields(state, holder, job):
            return _better_claim(state, holder, job)
    return None


def _jumped_the_queue(
    snapshot: Snapshot, state: PoolState, holder: Holder, slice_ends_at: int
) -> Reason | None:
    """A quick run may stay only if it would start now as an ordinary job with that slice (rule 7)."""
    if not holder.run.quick:
        return None
    # GPUs that were freed for a quick job would not have been free for an ordinary one.
    asked_at, started_at = holder.job.waiting_since, holder.run.started_at
    if any(job.funded and asked_at <= (job.requeued_at or -1) <= started_at for job in snapshot.waiting):
        return Reason(Why.QUICK)
    ordinary = replace(holder.job, slice_s=slice_ends_at - state.now, requeued_at=state.now)
    # `_limits` has already checked the budget, so add the slice's cost to keep the trial job funded.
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
            return _better_claim(state, holder, waiting[start.job])
    return Reason(Why.QUICK)


def _with_slice_end(snapshot: Snapshot, job_id: JobId, slice_ends_at: int) -> Snapshot:
    runs = [
        replace(run, slice_ends_at=slice_ends_at) if run.job.id == job_id else run for run in snapshot.runs
    ]
    return replace(snapshot, runs=runs)


def _preemption_of(decisions: Decisions, job_id: JobId) -> Reason | None:
    return next((notice.reason for notice in decisions.preemptions if notice.job == job_id), None)


def _better_claim(state: PoolState, holder: Holder, job: Job) -> Reason:
    if job.project == holder.job.project:
        return Reason(Why.BETTER_CLAIM, other_job=job.id)
    own, other = rivals(holder.project, state.shares[job.project])
    return Reason(Why.BETTER_CLAIM, other_job=job.id, own=own.figures(), other=other.figures(job.gpus))
