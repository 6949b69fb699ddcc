"""Spares a victim that a later job's victims have made needless (rule 5).

Each job takes no more victims than it needs at its turn. But the next job may free more GPUs on the same
node than it uses, and then the two together can do with fewer.
"""

from scheduling.planner.nodes import Holder, NodeState
from scheduling.planner.pool_state import PoolState


def spare_needless_victims(state: PoolState) -> None:
    notices = [notice for notice in state.decisions.preemptions if notice.reason.other_job is not None]
    for notice in sorted(notices, key=lambda notice: -state.holders[notice.job].job.gpus):
        victim = state.holders[notice.job]
        nodes = state.nodes_of(victim.run.placement)
        is_shared = any(job_id != notice.reason.other_job for node in nodes for job_id in node.promises)
        if is_shared and all(_can_stay(victim, node) for node in nodes):
            state.withdraw(notice)


def _can_stay(victim: Holder, node: NodeState) -> bool:
    """Whether the victim fits on the node beside every promise, once runs that leave no later are gone."""
    gone = {holder for holder in node.holders if holder.leaving and holder.free_by <= victim.free_by}
    return node.holds_every_promise(gone - {victim})
