"""The waiting jobs, sorted into kinds so that a long queue does not make every pass slow."""

from bisect import insort
from collections.abc import Collection, Iterable

from scheduling.planner.placement.shapes import needs_of
from scheduling.planner.snapshot import Job, JobId


class Backlog:
    """Jobs of one kind differ only in age: while the oldest must wait, so must the others."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self._kinds: dict[tuple, list[Job]] = {}
        for job in jobs:
            self.add(job)

    def add(self, job: Job) -> None:
        insort(self._kinds.setdefault(_kind(job), []), job, key=lambda job: (job.queued_at, job.id))

    def remove(self, job: Job) -> None:
        kind = _kind(job)
        self._kinds[kind].remove(job)
        if not self._kinds[kind]:
            del self._kinds[kind]

    def front(self, depth: int) -> list[Job]:
        """The oldest `depth` jobs of each kind."""
        return [job for jobs in self._kinds.values() for job in jobs[:depth]]

    def hides_a_turn(self, depth: int, served: Collection[Job]) -> bool:
        """Whether a job behind the front might have been served too."""
        served_ids: set[JobId] = {job.id for job in served}
        for job in served:
            jobs = self._kinds[_kind(job)]
            if len(jobs) > depth and jobs[depth - 1].id in served_ids:
                return True
        return False


def _kind(job: Job) -> tuple:
    return (
        (job.project, job.user, job.priority),
        (job.gpus, job.slice_s, job.grace_s, job.funded, job.requeued_at is None),
        (job.covered_s, job.marked_quick),
        needs_of(job),
    )
