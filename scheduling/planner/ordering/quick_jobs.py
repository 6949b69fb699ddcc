"""Quick jobs (rule 7): which jobs they are, and how they go ahead of the queue."""

from collections.abc import Iterable
from operator import attrgetter

from scheduling.planner.decisions import Reason, Why
from scheduling.planner.placement.packing import place
from scheduling.planner.placement.shapes import needs_of, suits
from scheduling.planner.pool_state import PoolState
from scheduling.planner.preemption.claims import ALREADY_LEAVING, Claim, price, why_yields
from scheduling.planner.preemption.victims import Room, cheapest_room_now
from scheduling.planner.reservations.promises import is_sooner_than_elsewhere, take
from scheduling.planner.snapshot import Job, NodeId, Placement, Settings, UserId

from .balance import is_funded
from .quick_reserve import keep_gpus_free


def is_quick_sized(job: Job, settings: Settings) -> bool:
    # Only a job's first run can be quick, so a requeued job is not.
    return (
        job.requeued_at is None
        and job.gpus <= settings.quick_max_gpus
        and job.funded
        and (job.marked_quick or job.slice_s <= min(settings.quick_max_slice_s, settings.max_slice_s))
    )


def people_with_a_quick_run(state: PoolState) -> set[UserId]:
    return {holder.job.user for holder in state.in_slice if holder.run.quick}


def serve_quick_jobs(state: PoolState, waiting: Iterable[Job]) -> None:
    """Lets one quick job for each person go ahead of the queue."""
    candidates = [job for job in waiting if is_quick_sized(job, state.settings)]
    if not candidates:
        return
    served = people_with_a_quick_run(state)
    served.update(job.user for job in candidates if job.id in state.promises)
    no_room = set()
    for job in sorted(candidates, key=attrgetter("queued_at", "id")):
        project = state.shares[job.project]
        if job.user in served or not is_funded(job, project) or state.is_capped(job):
            continue
        served.add(job.user)
        if not project.is_within_at_every_level(job.gpus):
            _start(state, job, _place_on_kept_gpus(state, job))
        elif placement := place(state, state.ask(job, state.now, may_take_kept=True)):
            _start(state, job, placement)
        elif not state.is_cut_short and (kind := (job.gpus, job.slice_s, needs_of(job))) not in no_room:
            if not (room := _room_among_open_runs(state, job)):
                no_room.add(kind)
            elif is_sooner_than_elsewhere(state, job, room):
                take(state, job, room)


def _start(state: PoolState, job: Job, placement: Placement | None) -> None:
    if placement:
        state.start(job, placement, Reason(Why.QUICK), quick=True)
        keep_gpus_free(state)


def _place_on_kept_gpus(state: PoolState, job: Job) -> Placement | None:
    if sum(node.kept for node in state.kept_on) < job.gpus:
        return None
    ask = state.ask(job, state.now, may_take_kept=True)
    part = job.gpus_per_node or job.gpus
    by_cluster: dict[int, dict[NodeId, int]] = {}
    for node in sorted(state.kept_on, key=attrgetter("free", "id")):
        if suits(node.spec, job) and node.room(ask) >= part:
            placement = by_cluster.setdefault(node.spec.cluster, {})
            placement[node.id] = part
            if len(placement) * part == job.gpus:
                return placement
    return None


def _room_among_open_runs(state: PoolState, job: Job) -> Room | None:
    """The cheapest room among all runs past their slices, which a quick job within its share outranks."""
    claims = dict.fromkeys(state.leaving, ALREADY_LEAVING)
    for holder in state.holders.values():
        if holder.open:
            ordinary = why_yields(state, holder, job) or Why.QUICK
            claims[holder] = Claim(Why.QUICK, price(state, holder, ordinary))
    return cheapest_room_now(state, job, claims, may_take_kept=True)
