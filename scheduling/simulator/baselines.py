"""What labs come from: policies that never preempt, to compare the planner with."""

from collections import Counter
from collections.abc import Callable

from scheduling.planner.decisions import Decisions, Reason, Why
from scheduling.planner.placement.packing import place
from scheduling.planner.pool_state import PoolState
from scheduling.planner.snapshot import AccountId, Job, Snapshot


def fifo(snapshot: Snapshot) -> Decisions:
    """Starts whatever fits, oldest first."""
    return _start_oldest_first(snapshot, lambda job, held: True)


def quota(snapshot: Snapshot) -> Decisions:
    """Like `fifo`, but holds each project to its weight. One job may always run."""
    weights = {account.id: account.weight for account in snapshot.accounts}
    return _start_oldest_first(
        snapshot, lambda job, held: not held or held + job.gpus <= weights[job.project]
    )


def _start_oldest_first(snapshot: Snapshot, is_allowed: Callable[[Job, int], bool]) -> Decisions:
    if not snapshot.waiting:
        return Decisions()
    board = PoolState(snapshot)
    held: Counter[AccountId] = Counter()
    for run in snapshot.runs:
        held[run.job.project] += run.job.gpus

    # Replayed jobs differ only in size, so if one does not fit, no larger one does.
    largest = board.free_gpus
    fitting = [job for job in snapshot.waiting if job.gpus <= largest]
    for job in sorted(fitting, key=lambda job: (job.queued_at, job.id)):
        if job.gpus > largest or not is_allowed(job, held[job.project]):
            continue
        if placement := place(board, board.ask(job, board.now)):
            board.start(job, placement, Reason(Why.FREE_GPUS), funded=job.funded)
            held[job.project] += job.gpus
        else:
            largest = job.gpus - 1
    return board.decisions
