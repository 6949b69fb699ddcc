"""When a job may take GPUs from accounts that are within their share (rule 2, "no other room")."""

from itertools import chain
from math import inf

from scheduling.planner.decisions import Why
from scheduling.planner.nodes import NEVER, Ask
from scheduling.planner.ordering.shares import Share, rivals
from scheduling.planner.placement.resources import gpus_in_place_of
from scheduling.planner.placement.shapes import suits
from scheduling.planner.pool_state import PoolState
from scheduling.planner.snapshot import Job, Placement

from .claims import ALREADY_LEAVING, Claim, Claims, claims_on, price, standing_gap
from .victims import cheapest_room

FOR_NOTHING = Claim(None, price=0)


def accounts_in_the_way(state: PoolState, job: Job) -> list[Share]:
    """The rival accounts that only their weight protects from this job, although it leads by the gap."""
    gap = standing_gap(state.settings)
    return [
        other
        for own in state.shares[job.project].lineage
        if own.standing + gap < 1
        for other in own.siblings
        if other.held and own.standing + gap < other.standing and other.surplus_for(own, job.gpus) < inf
    ]


def other_room_exists(state: PoolState, job: Job) -> bool:
    """Whether the job could ever run beside every account's share, once all of today's slices are over.

    Its own project's GPUs count, so a project cannot grow into others' shares one small job at a time.
    """
    # Count earmarked jobs as holders too, since their slices are about to begin.
    for promise in state.promises.values():
        may_yield = promise.earmarked and _unprotected(state, promise.job, job)
        if may_yield and _makes_room_alone(state, promise.job, promise.placement, job):
            return True

    claims = dict.fromkeys(state.leaving, ALREADY_LEAVING)
    for holder in chain(state.funded[state.shares[job.project]], state.holders.values()):
        if holder.leaving or holder.free_by == NEVER:
            continue
        if claim := _unprotected(state, holder.job, job) if holder.run.funded else FOR_NOTHING:
            if _makes_room_alone(state, holder.job, holder.run.placement, job):
                return True
            claims[holder] = claim
    return cheapest_room(state, Ask(job, state.now, state.now, may_take_kept=True), claims) is not None


def _unprotected(state: PoolState, holding: Job, job: Job) -> Claim | None:
    """A claim on a funded job's GPUs, unless its account's weight protects them from this job."""
    if holding.project == job.project:
        return FOR_NOTHING
    own, other = rivals(state.shares[job.project], state.shares[holding.project])
    surplus = other.surplus_for(own, job.gpus)
    return Claim(None, holding.gpus, other, surplus) if surplus > 0 else None


def _makes_room_alone(state: PoolState, holding: Job, placement: Placement, job: Job) -> bool:
    """Whether `holding`'s GPUs alone would fit the job. This settles most cases without a search."""
    if holding.gpus < job.gpus:
        return False
    rooms = {
        node: gpus_in_place_of(node.spec, (holding, placement[node.id]), job)
        for node in state.nodes_of(placement)
        if node.in_service and state.now < node.booked_at and suits(node.spec, job)
    }
    clusters = {node.spec.cluster for node in rooms}
    return any(shape.cluster in clusters and shape.fits(job, rooms) for shape in state.shapes.of(job))


def widest_claims(state: PoolState, job: Job, accounts: list[Share]) -> Claims:
    """The ordinary claims, and claims on all that these accounts hold."""
    claims = claims_on(state, [holder for holder in state.holders.values() if holder.free_by != NEVER], job)
    for account in accounts:
        for holder in state.funded[account]:
            if not holder.leaving and holder.free_by != NEVER:
                last = Claim(Why.NO_OTHER_ROOM, price(state, holder, Why.NO_OTHER_ROOM))
                claims[holder] = claims.get(holder, last)._replace(surplus=inf)
    return claims


def sparing_projects_shares(claims: Claims) -> Claims:
    """Drops last-resort claims on projects within their own share, so that other projects yield first."""
    return {
        holder: claim
        for holder, claim in claims.items()
        if claim.why is not Why.NO_OTHER_ROOM or not holder.project.is_within()
    }
