"""When a job may take GPUs from accounts that are within their share (rule 2, "no other room")."""

from itertools import chain
from math import inf

from .board import Board
from .claims import ALREADY_LEAVING, Claim, Claims, claims_on, price, standing_gap
from .decisions import Why
from .nodes import NEVER, Ask, Holder
from .shapes import suits
from .shares import Share, rivals
from .snapshot import Job
from .victims import cheapest_room


def accounts_in_the_way(board: Board, project: Share) -> list[Share]:
    """The rivals that only their share protects from this project, whose standing is lower by the gap."""
    gap = standing_gap(board.settings)
    return [
        other
        for own in project.lineage
        if own.standing + gap < 1
        for other in own.siblings
        if own.standing + gap < other.standing <= 1 and other.held
    ]


def other_room_exists(board: Board, job: Job) -> bool:
    """Whether the job could ever run beside every account's share, once all of today's slices are over.

    Its own project's GPUs count, so a project cannot grow into others' shares one small job at a time.
    """
    project = board.shares[job.project]
    unprotected: Claims = {}
    for holder in chain(board.funded[project], board.holders.values()):
        if holder.leaving or holder.free_by == NEVER:
            continue
        _, other = rivals(project, holder.project)
        if not holder.run.funded or holder.project is project:
            unprotected[holder] = Claim(None, price=0)
        elif not other.is_within():
            unprotected[holder] = Claim(None, holder.job.gpus, other, -other.headroom)
        else:
            continue
        if _makes_room_alone(board, holder, job):
            return True
    unprotected.update(dict.fromkeys(board.leaving, ALREADY_LEAVING))
    return cheapest_room(board, Ask(job, board.now, board.now, may_take_kept=True), unprotected) is not None


def _makes_room_alone(board: Board, holder: Holder, job: Job) -> bool:
    """Settles most cases without a search."""
    other = holder.job
    return (
        other.gpus >= job.gpus
        and other.cpus_per_gpu >= job.cpus_per_gpu
        and other.memory_mb_per_gpu >= job.memory_mb_per_gpu
        and all(node.in_service and suits(node.spec, job) for node in board.nodes_of(holder.run.placement))
    )


def widest_claims(board: Board, job: Job, accounts: list[Share]) -> Claims:
    """The ordinary claims, and claims on all that these accounts hold."""
    claims = claims_on(board, [holder for holder in board.holders.values() if holder.free_by != NEVER], job)
    for account in accounts:
        for holder in board.funded[account]:
            if not holder.leaving and holder.free_by != NEVER:
                last = Claim(Why.NO_OTHER_ROOM, price(board, holder, Why.NO_OTHER_ROOM))
                claims[holder] = claims.get(holder, last)._replace(surplus=inf)
    return claims
