"""One bad node must not cost a gang its place.

For a bounded time its healthy nodes are held for it, and it outranks every run that is past its slice. It is
then placed like any job, and since those nodes are free, all that it takes from others is the one it lacks.
"""

from collections.abc import Iterable, Sequence

from .board import Board
from .claims import ALREADY_LEAVING, Claim, Claims, price, why_yields
from .decisions import Reason, Why
from .limits import is_funded
from .nodes import NEVER, Holder
from .placement import place
from .promises import earliest_room, ready_at, take
from .shapes import suits
from .snapshot import Job, JobId, Replacement
from .victims import cheapest_room_now


def hold_healthy_nodes(
    board: Board, replacements: Sequence[Replacement], waiting: Iterable[Job]
) -> dict[JobId, int]:
    """Returns until when each gang is held for. Its last run may still be leaving."""
    if not replacements:
        return {}
    present = {job.id for job in waiting} | {
        job_id for job_id, holder in board.holders.items() if holder.leaving
    }
    current = [each for each in replacements if each.job in present and board.now < each.until]
    for replacement in current:
        for node in board.nodes_of(replacement.healthy_nodes):
            node.held_for = replacement.job
            # These counted on the end of a slice that now starts again. An earmark has had its victims.
            for promise in list(node.promises.values()):
                if promise.job.id != replacement.job and not promise.earmarked:
                    board.release(promise.job)
                    board.decisions.voided[promise.job.id] = Reason(
                        Why.REPLACEMENT, other_job=replacement.job
                    )
    for replacement in current:
        if leaving := board.holders.get(replacement.job):
            _hold_stand_ins(board, leaving, replacement)
    return {each.job: each.until for each in current}


def _hold_stand_ins(board: Board, leaving: Holder, replacement: Replacement) -> None:
    """In its grace the gang is not yet in the queue, so a new slice could take the node that it needs."""
    job, placement = leaving.job, leaving.run.placement
    clusters = {node.spec.cluster for node in board.nodes_of(placement)}
    ask = board.ask(job, leaving.free_by, may_take_kept=True)
    candidates = [
        node
        for node in board.nodes.values()
        if node.in_service and node.spec.cluster in clusters and suits(node.spec, job)
        if node.id not in placement and node.held_for is None and not node.promises
    ]
    # The soonest to be had first, and of those the emptiest.
    candidates.sort(key=lambda node: (max((each.free_by for each in node.holders), default=0), -node.free))
    for lost in sorted(placement.keys() - replacement.healthy_nodes):
        for node in candidates:
            if node.held_for is None and node.room(ask, node.holders) >= placement[lost]:
                node.held_for = job.id
                break


def find_replacement(board: Board, job: Job) -> None:
    promise, project = board.promises.get(job.id), board.shares[job.project]
    is_long = job.slice_s > board.settings.max_slice_s
    if promise is None and not (
        is_funded(job, project) and (not is_long or board.long_slices.have_room_for(job.gpus, project))
    ):
        return
    if promise and promise.earmarked:
        return

    if placement := place(board, board.ask(job, board.now, may_take_kept=True)):
        board.start(job, placement, Reason(Why.REPLACEMENT))
        return
    holders = [holder for holder in board.holders.values() if holder.free_by != NEVER]
    now = _first_claims(board, job, [holder for holder in holders if holder.open or holder.leaving])
    room = cheapest_room_now(board, job, now, may_take_kept=True)
    if promise is None:
        room = room or earliest_room(board, job, _first_claims(board, job, holders), may_take_kept=True)
    if room and (promise is None or ready_at(board, room) < promise.at):
        take(board, job, room)


def _first_claims(board: Board, job: Job, holders: Iterable[Holder]) -> Claims:
    """Runs on which it has an ordinary claim are cheaper, and so go first."""
    return {
        holder: ALREADY_LEAVING
        if holder.leaving
        else Claim(Why.REPLACEMENT, price(board, holder, why_yields(board, holder, job) or Why.REPLACEMENT))
        for holder in holders
    }
