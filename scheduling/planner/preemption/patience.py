"""When a job waits a little before it preempts.

Most jobs end within minutes. Behind a burst of them, GPUs soon come free without a victim.
"""

from scheduling.planner.placement.shapes import Needs, needs_of, suits
from scheduling.planner.pool_state import PoolState
from scheduling.planner.snapshot import Job

# A run this young is taken as a sign that GPUs are changing hands.
YOUNG_S = 900


class Patience:
    def __init__(self, state: PoolState) -> None:
        self._state = state
        self._young_gpus: dict[Needs, int] = {}

    def ends_at(self, job: Job) -> int | None:
        """When the job may preempt, or None if it may now."""
        state = self._state
        seconds = min(state.settings.patience_s, job.slice_s // 4)
        if state.now >= job.waiting_since + seconds:
            return None
        if state.shares[job.project].is_within_at_every_level(job.gpus):
            seconds //= 4
        ends_at = job.waiting_since + seconds
        return ends_at if ends_at > state.now and self._young(job) >= job.gpus else None

    def _young(self, job: Job) -> int:
        """The GPUs of young runs, on the nodes that suit the job."""
        needs, now = needs_of(job), self._state.now
        if needs not in self._young_gpus:
            self._young_gpus[needs] = sum(
                holder.run.placement[node.id]
                for holder in self._state.in_slice
                if now - holder.run.started_at < YOUNG_S
                for node in self._state.nodes_of(holder.run.placement)
                if suits(node.spec, job)
            )
        return self._young_gpus[needs]
