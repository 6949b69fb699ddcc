"""When a job may take GPUs from accounts that are within their share (rule 2, "no other room")."""

from itertools import chain
from math import inf

from .board import Board
from .claims import ALREADY_LEAVING, Claim, Claims, claims_on, price, standing_gap
from .decisions import Why
from .nodes import NEVER, Ask
from .resources import gpus_in_place_of
from .shapes import suits
from .shares import Share, rivals
from .snapshot import Job, Placement
from .victims import cheapest_room

FOR_NOTHING = Claim(None, price=0)


def accounts_in_the_way(board: Board, job: Job) -> list[Share]:
    """The rivals that only their weight protects from this job, whose standing is lower by the gap."""
    gap = standing_gap(board.settings)
    return [
        other
        for own in board.shares[job.project].lineage
        if own.standing + gap < 1
        for other in own.siblings
        if other.held and own.standing + gap < other.standing and other.surplus_for(own, job.gpus) < inf
    ]


def other_room_exists(board: Board, job: Job) -> bool:
    """Whether the job could ever run beside every account's share, once all of today's slices are over.

    Its own project's GPUs count, so a project cannot grow into others' shares one small job at a time.
    """
    # An earmark is a slice that is about to begin.
    for promise in board.promises.values():
        may_yield = promise.earmarked and _unprotected(board, promise.job, job)
        if may_yield and _makes_room_alone(board, promise.job, promise.placement, job):
            return True

    claims = dict.fromkeys(board.leaving, ALREADY_LEAVING)
    for holder in chain(board.funded[board.shares[job.project]], board.holders.values()):
        if holder.leaving or holder.free_by == NEVER:
            continue
        if claim := _unprotected(board, holder.job, job) if holder.run.funded else FOR_NOTHING:
            if _makes_room_alone(board, holder.job, holder.run.placement, job):
                return True
            claims[holder] = claim
    return cheapest_room(board, Ask(job, board.now, board.now, may_take_kept=True), claims) is not None


def _unprotected(board: Board, holding: Job, job: Job) -> Claim | None:
    """A claim on a funded job's GPUs, unless its account's weight protects them from this job."""
    if holding.project == job.project:
        return FOR_NOTHING
    own, other = rivals(board.shares[job.project], board.shares[holding.project])
    surplus = other.surplus_for(own, job.gpus)
    return Claim(None, holding.gpus, other, surplus) if surplus > 0 else None


def _makes_room_alone(board: Board, holding: Job, placement: Placement, job: Job) -> bool:
    """Settles most cases without a search."""
    if holding.gpus < job.gpus:
        return False
    rooms = {
        node: gpus_in_place_of(node.spec, (holding, placement[node.id]), job)
        for node in board.nodes_of(placement)
        if node.in_service and suits(node.spec, job)
    }
    clusters = {node.spec.cluster for node in rooms}
    return any(shape.cluster in clusters and shape.fits(job, rooms) for shape in board.shapes.of(job))


def widest_claims(board: Board, job: Job, accounts: list[Share]) -> Claims:
    """The ordinary claims, and claims on all that these accounts hold."""
    claims = claims_on(board, [holder for holder in board.holders.values() if holder.free_by != NEVER], job)
    for account in accounts:
        for holder in board.funded[account]:
            if not holder.leaving and holder.free_by != NEVER:
                last = Claim(Why.NO_OTHER_ROOM, price(board, holder, Why.NO_OTHER_ROOM))
                claims[holder] = claims.get(holder, last)._replace(surplus=inf)
    return claims
