"""When a job waits a little before it preempts.

Most jobs end within minutes. Behind a burst of them, GPUs soon come free without a victim.
"""

from .board import Board
from .snapshot import Job

# A run this young is taken as a sign that GPUs are changing hands.
YOUNG_S = 900


class Patience:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._young_gpus: int | None = None

    def ends_at(self, job: Job) -> int | None:
        """When the job may preempt, or None if it may now."""
        board = self._board
        seconds = min(board.settings.patience_s, job.slice_s // 4)
        if board.now >= job.waiting_since + seconds:
            return None
        if board.shares[job.project].is_within_at_every_level(job.gpus):
            seconds //= 4
        ends_at = job.waiting_since + seconds
        return ends_at if ends_at > board.now and self._young() >= job.gpus else None

    def _young(self) -> int:
        if self._young_gpus is None:
            now = self._board.now
            self._young_gpus = sum(
                holder.job.gpus
                for holder in self._board.holders.values()
                if now - holder.run.started_at < YOUNG_S and holder.run.slice_ends_at > now
            )
        return self._young_gpus
