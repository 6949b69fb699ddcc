"""The order in which waiting jobs have their turn (rules 2 and 3)."""

from collections import deque
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from math import inf
from operator import attrgetter

from scheduling.planner.pool_state import PoolState
from scheduling.planner.snapshot import AccountId, Job, UserId

from .shares import Share

# One member's jobs of one priority in one project, oldest first.
Lane = deque[Job]


class QueueOrder:
    """Yields each job once, in turn. The order is live: starting a job can move its account back.

    Each account keeps a heap of its children, and each project a heap of its lanes. An entry ends with
    the job that would come next from there.
    """

    def __init__(self, state: PoolState, jobs: Iterable[Job]) -> None:
        self._state = state
        self._top: list[tuple] = []
        self._heaps: dict[Share, list[tuple]] = {}

        lanes: dict[tuple[AccountId, UserId, int], Lane] = {}
        # Two sorts on plain numbers are quicker than one on pairs.
        for job in sorted(sorted(jobs, key=attrgetter("id")), key=attrgetter("queued_at")):
            key = job.project, job.user, job.priority
            if key in lanes:
                lanes[key].append(job)
            else:
                lanes[key] = deque([job])
        for lane in lanes.values():
            self._queue_lane(state.shares[lane[0].project], lane)

        waiting = {share: None for project in self._heaps for share in project.lineage}
        for share in sorted(waiting, key=lambda share: -len(share.lineage)):
            self._queue_account(share)

    def __iter__(self) -> Iterator[Job]:
        state = self._state
        while self._top:
            job = self._top[0][-1]
            project = state.shares[job.project]
            heappop(self._top)
            for share in project.lineage[:-1]:
                heappop(self._heaps[share])

            # Keep yielding this project's jobs until the state changes or a larger job may lower its rank.
            headrooms = [share.weight - share.held for share in project.lineage]
            largest = min([room for room in headrooms if room >= job.gpus], default=inf)
            moves, lanes = state.moves, self._heaps[project]
            while lanes and lanes[0][-1].gpus <= largest and state.moves == moves:
                lane = heappop(lanes)[-2]
                while lane and lane[0].gpus <= largest and state.moves == moves:
                    yield lane.popleft()
                if lane:
                    self._queue_lane(project, lane)

            for share in reversed(project.lineage):
                self._queue_account(share)

    def _queue_lane(self, project: Share, lane: Lane) -> None:
        job = lane[0]
        entry = -job.priority, project.use_of(job.user), job.queued_at, job.id, lane, job
        heappush(self._heaps.setdefault(project, []), entry)

    def _queue_account(self, share: Share) -> None:
        if heap := self._heaps[share]:
            job = heap[0][-1]
            entry = share.rank(job.gpus), job.queued_at, job.id, job
            above = self._heaps.setdefault(share.parent, []) if share.parent else self._top
            heappush(above, entry)
