"""The few GPUs that are kept free for quick jobs (rule 7). They are chosen afresh in every pass."""

from .board import Board
from .nodes import NodeState
from .shapes import suits
from .snapshot import Job


def reserve_size(board: Board) -> int:
    return int(board.pool_gpus * board.settings.quick_reserve_percent / 100)


def keep_gpus_free(board: Board) -> None:
    """Marks them where other jobs are least welcome: in the gap before a promise, or on an emptyish node."""
    for node in board.kept_on:
        node.kept = 0
    board.kept_on = []

    wanted = reserve_size(board)
    suitable = [node for node in board.roomy.values() if not node.promises or _has_time(board, node)]
    board.unfit_for_quick = board.free_gpus - sum([node.free for node in suitable])
    for node in sorted(suitable, key=lambda node: (not node.promises, not node.holders, -node.free, node.id)):
        if not wanted:
            break
        node.kept = min(wanted, node.free)
        wanted -= node.kept
        board.kept_on.append(node)


def _has_time(board: Board, node: NodeState) -> bool:
    """Whether a quick job would be gone before the node's promises fall due."""
    settings = board.settings
    free_by = board.free_by(board.now + settings.quick_max_slice_s, settings.spare_max_grace_s)
    return not any(promise.earmarked or promise.at < free_by for promise in node.promises.values())


def may_take_kept(board: Board, job: Job) -> bool:
    """An ordinary job may if others can be kept in their place, or if no node could hold it beside them."""
    if not board.kept_on or board.free_gpus - board.unfit_for_quick - job.gpus >= reserve_size(board):
        return True
    return not any(
        node.spec.gpus - node.kept >= job.gpus and node.in_service and suits(node.spec, job)
        for node in board.nodes.values()
    )


def top_up(board: Board) -> None:
    """Keeps other GPUs in place of any that a start has just taken."""
    if any(node.kept > node.free for node in board.kept_on):
        keep_gpus_free(board)
