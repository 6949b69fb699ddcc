"""A job within its own project's share never starves, whatever the project's siblings hold (rules 2 and 8).

Projects are compared at the top of the tree, so a sibling's heavy use can cost the job its claims. And the
runs that it may preempt can be scattered among others. So as a last resort it preempts those others too.
"""

from collections.abc import Iterator, Sequence
from math import inf

from scheduling.planner.decisions import Why
from scheduling.planner.nodes import NEVER
from scheduling.planner.ordering.balance import is_funded
from scheduling.planner.ordering.queue_order import QueueOrder
from scheduling.planner.ordering.shares import rivals
from scheduling.planner.placement.shapes import suits
from scheduling.planner.pool_state import PoolState
from scheduling.planner.reservations.promises import earliest_room
from scheduling.planner.snapshot import Job

from .claims import Claim, Claims, claims_on, is_overdue, price
from .victims import Room, cheapest_room_now


def overdue_jobs(state: PoolState, waiting: Sequence[Job]) -> Iterator[Job]:
    """Yields jobs that go ahead of the queue: a project's jobs within its share, once one is overdue.

    Otherwise the standing of the project's parents could keep them last for ever.
    """
    within = {share.id for share in state.shares.values() if share.is_within(asking=1)}
    projects = {
        job.project
        for job in waiting
        if job.project in within and is_overdue(state, job) and _is_owed(state, job)
    }
    for job in QueueOrder(state, [job for job in waiting if job.project in projects]) if projects else ():
        if _is_owed(state, job):
            yield job


def _is_owed(state: PoolState, job: Job) -> bool:
    return (
        is_within(state, job)
        and job.id not in state.promises
        and is_funded(job, state.shares[job.project])
        and not state.is_capped(job)
    )


def is_within(state: PoolState, job: Job) -> bool:
    return state.shares[job.project].is_within(job.gpus)


def room_among_all_runs(state: PoolState, job: Job, *, may_take_kept: bool) -> Room | None:
    """The earliest room if any run may yield after its slice.

    Returns None unless the job is overdue, or each run that it has no ordinary claim on fits elsewhere.
    """
    holders = [holder for holder in state.holders.values() if holder.free_by != NEVER]
    ordinary = claims_on(state, holders, job)
    claims = {
        holder: ordinary[holder]._replace(surplus=inf)
        if holder in ordinary
        else Claim(Why.OWN_SHARE, price(state, holder, Why.OWN_SHARE))
        for holder in holders
    }
    room = earliest_room(state, job, claims, may_take_kept=may_take_kept)
    return room if room and (is_overdue(state, job) or _all_find_room(state, room, ordinary)) else None


def room_for_gang(state: PoolState, job: Job, promised_at: int, *, may_take_kept: bool) -> Room | None:
    """Room made by preempting one-node runs, for a gang within its share that would otherwise wait long.

    The gang needs many GPUs at once, while each of those runs can restart on the next that come free.
    """
    project = state.shares[job.project]
    if (
        promised_at <= job.waiting_since + state.settings.gang_wait_s
        or not all(shape.nodes > 1 for shape in state.shapes.of(job))
        or not project.is_within_at_every_level(job.gpus)
    ):
        return None
    holders = [holder for holder in state.holders.values() if holder.open]
    claims = claims_on(state, [*holders, *state.leaving], job)
    for holder in holders:
        own, other = rivals(project, holder.project)
        if holder not in claims and len(holder.run.placement) == 1 and own.standing < other.standing:
            claims[holder] = Claim(Why.OWN_SHARE, price(state, holder, Why.OWN_SHARE))
    return cheapest_room_now(state, job, claims, may_take_kept=may_take_kept)


def _all_find_room(state: PoolState, room: Room, ordinary: Claims) -> bool:
    """Whether each victim outside the ordinary claims fits elsewhere, on free or claimable GPUs."""
    at = max(victim.free_by for victim in room.victims)
    gaps = {
        node: node.free + sum(gpus for h, gpus in node.holders.items() if h in ordinary and h.free_by <= at)
        for node in state.nodes.values()
        if node.in_service and not node.promises and node.id not in room.placement
    }
    moved = [victim for victim in room.victims if victim not in ordinary]
    for victim in sorted(moved, key=lambda victim: -victim.job.gpus):
        for gpus in victim.run.placement.values():
            fitting = [node for node, gap in gaps.items() if gap >= gpus and suits(node.spec, victim.job)]
            if not fitting:
                return False
            gaps[min(fitting, key=gaps.__getitem__)] -= gpus
    return True
