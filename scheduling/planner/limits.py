"""What a funded job must have before it gets a slice: the balance (rule 6), and room for long slices."""

from collections import Counter

from .shares import Share
from .snapshot import AccountId, Job, Settings


def slice_cost(job: Job) -> int:
    return job.gpus * (job.slice_s + job.grace_s)


def is_funded(job: Job, project: Share) -> bool:
    return job.funded and slice_cost(job) <= project.balance


class LongSlices:
    """The GPUs under long slices, which are capped for each project and for the pool."""

    def __init__(self, settings: Settings, pool_gpus: int) -> None:
        self._left_in_pool = pool_gpus * settings.long_slice_percent / 100
        self._by_project: Counter[AccountId] = Counter()

    def have_room_for(self, gpus: int, project: Share) -> bool:
        return gpus <= self._left_in_pool and self._by_project[project.id] + gpus <= project.weight

    def add(self, gpus: int, project: Share) -> None:
        self._left_in_pool -= gpus
        self._by_project[project.id] += gpus
