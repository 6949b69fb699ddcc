"""Frees whole nodes for a large job by moving small runs into the gaps on other nodes.

Small jobs end at different times and leave gaps that no large job can use. A run is moved only if it is
past its slice and can resume. Its gap is earmarked for it, so it loses neither its GPUs nor its share.
"""

from collections import Counter
from collections.abc import Collection, Iterable

from scheduling.planner.decisions import Why
from scheduling.planner.nodes import Holder, NodeState
from scheduling.planner.ordering.balance import slice_cost
from scheduling.planner.ordering.quick_reserve import reserve_size
from scheduling.planner.ordering.shares import Share
from scheduling.planner.placement.resources import whole_size
from scheduling.planner.placement.shapes import suits
from scheduling.planner.pool_state import PoolState
from scheduling.planner.snapshot import Job

from .claims import Claim, Claims, price
from .victims import Room

# Where each moved run will restart.
NewPlaces = dict[Holder, NodeState]


def movable_runs(state: PoolState, job: Job) -> Claims:
    """The runs on the emptiest nodes that the job could take whole, as far as the gaps can hold them."""
    gaps = _gaps(state)
    to_gain = min(sum(node.free for node in gaps) - reserve_size(state), job.gpus)
    new_places: NewPlaces = {}
    for node in sorted(gaps, key=lambda node: (-node.free, node.id)):
        if (
            node.spec.gpus <= to_gain
            and node not in new_places.values()
            and _can_be_emptied(state, node, job)
        ):
            other_gaps = [other for other in gaps if other is not node]
            if more_places := _move_elsewhere(state, node.holders, other_gaps, new_places):
                gaps, new_places = other_gaps, more_places
                to_gain -= node.spec.gpus
    return {
        holder: Claim(Why.REPACK if holder.run.funded else Why.WAS_SPARE, price(state, holder, Why.REPACK))
        for holder in new_places
    }


def new_places_for(state: PoolState, job: Job, room: Room) -> NewPlaces | None:
    """A gap for each run that the room moves. None if one would lack a gap, or the hours to restart."""
    moved = [holder for holder, claim in room.victims.items() if claim.why is Why.REPACK]
    costs: Counter[Share] = Counter({state.shares[job.project]: slice_cost(job)})
    for holder in moved:
        costs[holder.project] += slice_cost(holder.job)
        if costs[holder.project] > holder.project.balance:
            return None
    return _move_elsewhere(state, moved, [node for node in _gaps(state) if node.id not in room.placement], {})


def keep_new_places(state: PoolState, new_places: NewPlaces) -> None:
    """Earmarks the gaps, once the runs have had their notice."""
    for holder, node in new_places.items():
        state.reserve(
            holder.job,
            {node.id: holder.job.gpus},
            holder.free_by,
            earmarked=True,
            displaced=holder.run.displaced,
        )


def _gaps(state: PoolState) -> list[NodeState]:
    return [
        node for node in state.roomy.values() if node.holders and not node.promises and node.held_for is None
    ]


def _can_be_emptied(state: PoolState, node: NodeState, job: Job) -> bool:
    return (
        all(_can_move(state, holder) for holder in node.holders)
        and suits(node.spec, job)
        and (size := whole_size(node.spec, job)) <= node.spec.gpus
        and job.gpus_per_node in (0, size)
    )


def _can_move(state: PoolState, holder: Holder) -> bool:
    # The cap on protection might not let one restart.
    is_long = holder.job.slice_s > state.settings.max_slice_s
    is_worth_moving = holder.job.resumable and holder.job.saves and not holder.run.parked
    return holder.open and is_worth_moving and len(holder.run.placement) == 1 and not is_long


def _move_elsewhere(
    state: PoolState, holders: Iterable[Holder], gaps: Collection[NodeState], taken: NewPlaces
) -> NewPlaces | None:
    """Adds the tightest gap for each run, largest run first. None if one finds none."""
    new_places = dict(taken)
    for holder in sorted(holders, key=lambda holder: -holder.job.gpus):
        job = holder.job
        free_by = state.ask(job, state.free_after_notice(holder)).free_by
        rooms = {
            node: node.room_after(job, [other.job for other, seat in new_places.items() if seat is node])
            for node in gaps
            if node.free >= job.gpus
            and free_by <= min(node.closes_at, node.booked_at)
            and suits(node.spec, job)
        }
        fitting = [node for node, room in rooms.items() if room >= job.gpus]
        if not fitting:
            return None
        new_places[holder] = min(fitting, key=rooms.__getitem__)
    return new_places
