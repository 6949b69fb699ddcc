"""Frees whole nodes for a large job by moving small runs into the gaps on other nodes.

Small jobs end at different times and leave gaps that no large job can use. A run is moved only if it is
past its slice, can resume, and there is a gap for it to come back to.
"""

from .board import Board
from .claims import Claim, Claims, price
from .decisions import Why
from .nodes import Holder, NodeState
from .quick_reserve import reserve_size
from .shapes import suits, whole_size
from .snapshot import Job

Gaps = dict[NodeState, int]


def movable_runs(board: Board, job: Job) -> Claims:
    """The runs on the emptiest nodes that the job could take whole, as far as the gaps can hold them."""
    gaps = {node: node.free for node in board.roomy.values() if node.holders and not node.promises}
    to_gain = sum(gaps.values()) - reserve_size(board)
    still_needed = job.gpus
    claims: Claims = {}
    for node in sorted(gaps, key=lambda node: (-node.free, node.id)):
        size = node.spec.gpus
        is_untouched = gaps[node] == node.free
        if size <= min(to_gain, still_needed) and is_untouched and _can_be_emptied(node, job):
            other_gaps = {other: gap for other, gap in gaps.items() if other is not node}
            if _reseat(board, node, other_gaps):
                gaps = other_gaps
                to_gain -= size
                still_needed -= size
                claims |= {
                    holder: Claim(Why.REPACK, price(board, holder, Why.REPACK)) for holder in node.holders
                }
    return claims


def _can_be_emptied(node: NodeState, job: Job) -> bool:
    return (
        all(h.open and h.job.resumable and len(h.run.placement) == 1 for h in node.holders)
        and suits(node.spec, job)
        and whole_size(node.spec, job) <= node.spec.gpus
    )


def _reseat(board: Board, node: NodeState, gaps: Gaps) -> bool:
    """Takes a gap for each of the node's runs, largest run first. False if one finds none."""
    for holder in sorted(node.holders, key=lambda holder: -holder.job.gpus):
        fitting = (
            other for other, gap in gaps.items() if gap >= holder.job.gpus and _takes(board, other, holder)
        )
        tightest = min(fitting, key=gaps.__getitem__, default=None)
        if tightest is None:
            return False
        gaps[tightest] -= holder.job.gpus
    return True


def _takes(board: Board, node: NodeState, holder: Holder) -> bool:
    job = holder.job
    return suits(node.spec, job) and node.room(board.ask(job, board.now, may_take_kept=True)) >= job.gpus
