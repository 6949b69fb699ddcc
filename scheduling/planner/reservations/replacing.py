"""Finds a new node for a gang that has lost one, so that the gang does not queue again.

For a limited time its healthy nodes are held for it, and it outranks every run past its slice. It is then
placed like any job, so it takes from others only the node that it lacks.
"""

from collections.abc import Iterable, Sequence

from scheduling.planner.decisions import Reason, Why
from scheduling.planner.nodes import NEVER, Holder
from scheduling.planner.ordering.balance import is_funded
from scheduling.planner.placement.packing import place
from scheduling.planner.placement.shapes import suits
from scheduling.planner.pool_state import PoolState
from scheduling.planner.preemption.claims import ALREADY_LEAVING, Claim, Claims, price, why_yields
from scheduling.planner.preemption.victims import cheapest_room_now
from scheduling.planner.snapshot import Job, JobId, Replacement

from .promises import earliest_room, ready_at, take


def hold_healthy_nodes(
    state: PoolState, replacements: Sequence[Replacement], waiting: Iterable[Job]
) -> dict[JobId, int]:
    """Holds each gang's healthy nodes, even while its last run leaves. Returns when each hold ends."""
    if not replacements:
        return {}
    leavers = [holder.job for holder in state.holders.values() if holder.leaving]
    present = {job.id: job for job in (*waiting, *leavers)}
    current = [each for each in replacements if each.job in present and state.now < each.until]
    for replacement in current:
        for node in state.nodes_of(replacement.healthy_nodes):
            if node.is_booked_against(present[replacement.job].project, replacement.until):
                continue
            node.held_for = replacement.job
            # Promises here relied on the gang leaving, so void them. Earmarks stay: runs have yielded for
            # them.
            for promise in list(node.promises.values()):
                if promise.job.id != replacement.job and not promise.earmarked:
                    state.release(promise.job)
                    state.decisions.voided[promise.job.id] = Reason(
                        Why.REPLACEMENT, other_job=replacement.job
                    )
    for replacement in current:
        if leaving := state.holders.get(replacement.job):
            _hold_stand_ins(state, leaving, replacement)
    return {each.job: each.until for each in current}


def _hold_stand_ins(state: PoolState, leaving: Holder, replacement: Replacement) -> None:
    """Holds a node for each that the gang lost, or a new slice could take it while the gang is leaving."""
    job, placement = leaving.job, leaving.run.placement
    clusters = {node.spec.cluster for node in state.nodes_of(placement)}
    ask = state.ask(job, leaving.free_by, may_take_kept=True)
    candidates = [
        node
        for node in state.nodes.values()
        if node.in_service and node.spec.cluster in clusters and suits(node.spec, job)
        if node.id not in placement and node.held_for is None and not node.promises
        if not node.is_booked_against(job.project, replacement.until)
    ]
    # Prefer the node that comes free soonest, and then the emptiest.
    candidates.sort(key=lambda node: (max((each.free_by for each in node.holders), default=0), -node.free))
    for lost in sorted(placement.keys() - replacement.healthy_nodes):
        for node in candidates:
            if node.held_for is None and node.room(ask, node.holders) >= placement[lost]:
                node.held_for = job.id
                break


def find_replacement(state: PoolState, job: Job) -> None:
    promise, project = state.promises.get(job.id), state.shares[job.project]
    # The cap on protection does not apply, since the gang only gets back as many GPUs as it held.
    if promise is None and not is_funded(job, project):
        return
    if promise and (promise.earmarked or promise.job.booking is not None):
        return

    if placement := place(state, state.ask(job, state.now, may_take_kept=True)):
        state.start(job, placement, Reason(Why.REPLACEMENT))
        return
    holders = [holder for holder in state.holders.values() if holder.free_by != NEVER]
    now = _first_claims(state, job, [holder for holder in holders if holder.open or holder.leaving])
    room = cheapest_room_now(state, job, now, may_take_kept=True)
    if promise is None:
        room = room or earliest_room(state, job, _first_claims(state, job, holders), may_take_kept=True)
    if room and (promise is None or ready_at(state, room) < promise.at):
        take(state, job, room)


def _first_claims(state: PoolState, job: Job, holders: Iterable[Holder]) -> Claims:
    """Claims on all these runs for a gang that lost a node. Runs that would yield anyway cost less."""
    return {
        holder: ALREADY_LEAVING
        if holder.leaving
        else Claim(Why.REPLACEMENT, price(state, holder, why_yields(state, holder, job) or Why.REPLACEMENT))
        for holder in holders
    }
