"""Frees whole nodes for a large job by moving small runs into the gaps on other nodes.

Small jobs end at different times and leave gaps that no large job can use. A run is moved only if it is
past its slice and can resume. Its gap is earmarked for it, so it loses neither its GPUs nor its share.
"""

from collections import Counter
from collections.abc import Collection, Iterable

from .board import Board
from .claims import Claim, Claims, price
from .decisions import Why
from .limits import slice_cost
from .nodes import Holder, NodeState
from .quick_reserve import reserve_size
from .resources import whole_size
from .shapes import suits
from .shares import Share
from .snapshot import Job
from .victims import Room

# Where each moved run will restart.
Seats = dict[Holder, NodeState]


def movable_runs(board: Board, job: Job) -> Claims:
    """The runs on the emptiest nodes that the job could take whole, as far as the gaps can hold them."""
    gaps = _gaps(board)
    to_gain = min(sum(node.free for node in gaps) - reserve_size(board), job.gpus)
    seats: Seats = {}
    for node in sorted(gaps, key=lambda node: (-node.free, node.id)):
        if node.spec.gpus <= to_gain and node not in seats.values() and _can_be_emptied(board, node, job):
            other_gaps = [other for other in gaps if other is not node]
            if more_seats := _reseat(board, node.holders, other_gaps, seats):
                gaps, seats = other_gaps, more_seats
                to_gain -= node.spec.gpus
    return {
        holder: Claim(Why.REPACK if holder.run.funded else Why.WAS_SPARE, price(board, holder, Why.REPACK))
        for holder in seats
    }


def seats_for(board: Board, job: Job, room: Room) -> Seats | None:
    """A gap for each run that the room moves. None if one would lack a gap, or the hours to restart."""
    moved = [holder for holder, claim in room.victims.items() if claim.why is Why.REPACK]
    costs: Counter[Share] = Counter({board.shares[job.project]: slice_cost(job)})
    for holder in moved:
        costs[holder.project] += slice_cost(holder.job)
        if costs[holder.project] > holder.project.balance:
            return None
    return _reseat(board, moved, [node for node in _gaps(board) if node.id not in room.placement], {})


def keep_seats(board: Board, seats: Seats) -> None:
    """Earmarks the gaps, once the runs have had their notice."""
    for holder, node in seats.items():
        board.reserve(
            holder.job,
            {node.id: holder.job.gpus},
            holder.free_by,
            earmarked=True,
            displaced=holder.run.displaced,
        )


def _gaps(board: Board) -> list[NodeState]:
    return [
        node for node in board.roomy.values() if node.holders and not node.promises and node.held_for is None
    ]


def _can_be_emptied(board: Board, node: NodeState, job: Job) -> bool:
    return (
        all(_can_move(board, holder) for holder in node.holders)
        and suits(node.spec, job)
        and (size := whole_size(node.spec, job)) <= node.spec.gpus
        and job.gpus_per_node in (0, size)
    )


def _can_move(board: Board, holder: Holder) -> bool:
    # The cap on long slices might not let one restart.
    is_long = holder.job.slice_s > board.settings.max_slice_s
    is_worth_moving = holder.job.resumable and not holder.run.parked
    return holder.open and is_worth_moving and len(holder.run.placement) == 1 and not is_long


def _reseat(
    board: Board, holders: Iterable[Holder], gaps: Collection[NodeState], taken: Seats
) -> Seats | None:
    """Adds the tightest gap for each run, largest run first. None if one finds none."""
    seats = dict(taken)
    for holder in sorted(holders, key=lambda holder: -holder.job.gpus):
        job = holder.job
        free_by = board.ask(job, board.free_after_notice(holder)).free_by
        rooms = {
            node: node.room_after(job, [other.job for other, seat in seats.items() if seat is node])
            for node in gaps
            if node.free >= job.gpus and free_by <= node.closes_at and suits(node.spec, job)
        }
        fitting = [node for node, room in rooms.items() if room >= job.gpus]
        if not fitting:
            return None
        seats[holder] = min(fitting, key=rooms.__getitem__)
    return seats
