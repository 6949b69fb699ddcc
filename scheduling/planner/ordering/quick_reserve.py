"""The few GPUs that are kept free for quick jobs (rule 7). They are chosen afresh in every pass."""

from collections import Counter

from scheduling.planner.nodes import NodeState
from scheduling.planner.placement.resources import whole_size
from scheduling.planner.placement.shapes import suits
from scheduling.planner.pool_state import PoolState
from scheduling.planner.snapshot import Job


def reserve_size(state: PoolState) -> int:
    return int(state.pool_gpus * state.settings.quick_reserve_percent / 100)


def keep_gpus_free(state: PoolState) -> None:
    """Chooses the free GPUs to keep for quick jobs: on promised nodes first, and then on the emptiest."""
    for node in state.kept_on:
        node.kept = 0
    state.kept_on = []

    wanted = reserve_size(state)
    usable = {
        node: gpus
        for node in state.roomy.values()
        if (not (node.promises or node.holds or state.closing) or _has_time(state, node))
        and node.held_for is None
        and (gpus := node.usable_free())
    }
    state.unfit_for_quick = state.free_gpus - sum(usable.values())
    for node in sorted(usable, key=lambda n: (not n.promises, not n.holders, -usable[n], n.id)):
        if not wanted:
            break
        node.kept = min(wanted, usable[node])
        wanted -= node.kept
        state.kept_on.append(node)


def _has_time(state: PoolState, node: NodeState) -> bool:
    """Whether a quick job would be gone before the node's promises fall due, or a booking or maintenance."""
    settings = state.settings
    free_by = state.free_by(state.now + settings.quick_max_slice_s, settings.spare_max_grace_s)
    is_promised = any(promise.earmarked or promise.at < free_by for promise in node.promises.values())
    return not is_promised and free_by <= min(node.closes_at, node.booked_at)


def may_take_kept(state: PoolState, job: Job) -> bool:
    """Whether an ordinary job may use the GPUs kept for quick jobs.

    It may if enough others are free to keep instead, or if it could never run without them.
    """
    if not state.kept_on or state.free_gpus - state.unfit_for_quick - job.gpus >= reserve_size(state):
        return True
    return not _could_run_beside_kept(state, job)


def _could_run_beside_kept(state: PoolState, job: Job) -> bool:
    part = job.gpus_per_node or job.gpus
    if part > state.largest_node:
        return False
    by_cluster: Counter[int] = Counter()
    for node in state.nodes.values():
        spec, size = node.spec, part + node.kept
        if size <= spec.gpus and node.in_service and suits(spec, job) and size <= whole_size(spec, job):
            by_cluster[spec.cluster] += part
            if by_cluster[spec.cluster] >= job.gpus:
                return True
    return False


def top_up(state: PoolState) -> None:
    """Keeps other GPUs in place of any that a start has just taken."""
    if any(node.kept > node.usable_free() for node in state.kept_on):
        keep_gpus_free(state)
