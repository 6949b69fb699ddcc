"""Which of its pools may start a CPU job that names several.

Each pool's plan lists the CPU jobs that it has no room for. A pool gets a job once those that the job prefers
have listed it, so no pool has to plan another. The caller holds their locks.
"""

from collections.abc import Collection
from datetime import datetime
from enum import Enum, auto
from functools import cached_property

from scheduling.models import Job, Plan
from scheduling.models.pool_lists import in_order_of_preference
from scheduling.several_pools.places import Places

from .planning import WhyWait


class May(Enum):
    NOTHING = auto()
    TAKE_FREE_ROOM = auto()
    PREEMPT = auto()


class OtherPools:
    """Each part is read when it is first needed, so jobs with one pool cost no query. A job may be a row."""

    def __init__(self, pool_id: int, now: datetime, locked: Collection[int] | None) -> None:
        self._pool_id, self._places, self._locked = pool_id, Places(now), locked

    def allow(self, job: Job) -> May:
        if not job.pool_list_id:
            return May.PREEMPT
        is_locked = self._locked is None or set(job.pool_ids) <= set(self._locked)
        if not is_locked or self._places.obstacle(job, self._pool_id):
            return May.NOTHING
        order = in_order_of_preference(job.pool_list_id, job.failed_starts)
        here = order.index(self._pool_id)
        earlier, later = self._answers(job, order[:here]), self._answers(job, order[here + 1 :])
        if None in earlier:
            return May.NOTHING
        # Nobody is preempted while another pool may have room, and never in two pools.
        return May.TAKE_FREE_ROOM if None in later or WhyWait.CPU_JOBS in earlier else May.PREEMPT

    def _answers(self, job: Job, pool_ids: list[int]) -> list[WhyWait | None]:
        """Of those that could run it: why it waits there, or None if the pool has yet to say."""
        return [
            self._waits.get((pool_id, job.pk))
            for pool_id in pool_ids
            if self._places.is_in_the_running(pool_id, seen_from=self._pool_id)
            and not self._places.obstacle(job, pool_id)
        ]

    @cached_property
    def _waits(self) -> dict[tuple[int, int], WhyWait]:
        return {
            (pool_id, job_id): WhyWait[why]
            for pool_id, waits in Plan.objects.values_list("pool", "cpu_waits")
            for why, job_ids in waits.items()
            for job_id in job_ids
        }
