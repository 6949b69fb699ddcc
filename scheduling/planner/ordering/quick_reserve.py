"""The few GPUs that are kept free for quick jobs (rule 7). They are chosen afresh in every pass."""

from collections import Counter

from .board import Board
from .nodes import NodeState
from .resources import whole_size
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
    usable = {
        node: gpus
        for node in board.roomy.values()
        if (not (node.promises or board.closing) or _has_time(board, node))
        and node.held_for is None
        and (gpus := node.usable_free())
    }
    board.unfit_for_quick = board.free_gpus - sum(usable.values())
    for node in sorted(usable, key=lambda n: (not n.promises, not n.holders, -usable[n], n.id)):
        if not wanted:
            break
        node.kept = min(wanted, usable[node])
        wanted -= node.kept
        board.kept_on.append(node)


def _has_time(board: Board, node: NodeState) -> bool:
    """Whether a quick job would be gone before the node's promises fall due, or its maintenance."""
    settings = board.settings
    free_by = board.free_by(board.now + settings.quick_max_slice_s, settings.spare_max_grace_s)
    is_promised = any(promise.earmarked or promise.at < free_by for promise in node.promises.values())
    return not is_promised and free_by <= node.closes_at


def may_take_kept(board: Board, job: Job) -> bool:
    """An ordinary job may if others can be kept in their place, or if it could never run beside them."""
    if not board.kept_on or board.free_gpus - board.unfit_for_quick - job.gpus >= reserve_size(board):
        return True
    return not _could_run_beside_kept(board, job)


def _could_run_beside_kept(board: Board, job: Job) -> bool:
    part = job.gpus_per_node or job.gpus
    by_cluster: Counter[int] = Counter()
    for node in board.nodes.values():
        spec, size = node.spec, part + node.kept
        if size <= spec.gpus and node.in_service and suits(spec, job) and size <= whole_size(spec, job):
            by_cluster[spec.cluster] += part
            if by_cluster[spec.cluster] >= job.gpus:
                return True
    return False


def top_up(board: Board) -> None:
    """Keeps other GPUs in place of any that a start has just taken."""
    if any(node.kept > node.usable_free() for node in board.kept_on):
        keep_gpus_free(board)
