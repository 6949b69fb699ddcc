"""What a sweep and a pipeline share: many jobs, which are watched and controlled as one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .code.renewing import with_new_snapshots
from .connection import Json
from .errors import JobFailed
from .jobs import OPEN_STATES, Job
from .parents import raise_if_stuck
from .polling import Polling
from .records import Handle

if TYPE_CHECKING:
    from typing_extensions import Self

OPEN_STATUSES = [*OPEN_STATES, "blocked", "stuck"]


class Batch(Handle, kw_only=True):
    """A job that was submitted again counts once, as its latest try."""

    name: str
    owner: str
    # The first of these that any of its jobs has: running, waiting, held, blocked (by a parent), stuck
    # (behind a parent that did not finish), failed, preempted, cancelled, finished.
    status: str
    # How many of its jobs have each.
    statuses: dict[str, int]
    # From its submission, such as that the budget will not last.
    warnings: list[str] = []

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}: {describe_counts(self.statuses)}>"

    @property
    def _kind(self) -> str:
        return type(self).__name__.lower()

    @property
    def _route(self) -> str:
        return f"{self._kind}s/{self.id}/"

    @property
    def _stuck_routes(self) -> list[str]:
        """Of the jobs and sweeps whose parents are in the way."""
        raise NotImplementedError

    @property
    def url(self) -> str:
        """Its page."""
        return f"{self._portal.url}/{self._route}"

    @property
    def as_parent(self) -> str:
        """How `after` names it."""
        return f"{self._kind}:{self.id}"

    @property
    def size(self) -> int:
        return sum(self.statuses.values())

    @property
    def has_ended(self) -> bool:
        return not self._open_count

    def jobs(self) -> list[Job]:
        """In the order in which they were first submitted."""
        return sorted(self._jobs(), key=lambda job: job.first_try or job.id)

    def wait(self, timeout: float | None = None, *, check: bool = True) -> list[Job]:
        """Block until all of its jobs have ended, and return them. The rest is as for `Job.wait`."""
        polling = self._polling(timeout)
        while True:
            with polling.riding_out_trouble():
                if self._look().has_ended:
                    jobs = self.jobs()
                    break
                self._raise_if_stuck()
            polling.pause()
        if check and (failed := [job for job in jobs if not job.succeeded]):
            count = f"{len(failed):,} of the {len(jobs):,} jobs of {self._kind} {self.id}"
            raise JobFailed(f"{count} did not finish. {failed[0].summary} See {failed[0].url}", jobs=failed)
        return jobs

    def cancel(self) -> "Self":
        """Cancel those of its jobs that have not ended."""
        return self._act("cancel")

    def retry(self, *, cancelled: bool = False, snapshot: bool = False) -> list[int]:
        """Submit its failed jobs again, and if asked its cancelled ones. Returns the new jobs' ids.

        With `snapshot`, the snapshot is taken anew: for these, and for its jobs that have not started.
        """
        body: Json = {"cancelled": cancelled}
        if snapshot:
            body |= with_new_snapshots(self._portal, self._one_of_each_step_to_run(cancelled))
        ids = self._portal.post_jobs(f"{self._route}retry/", body)["jobs"]
        self.refresh()
        return list(ids)

    @property
    def _open_count(self) -> int:
        return sum(self.statuses.get(status, 0) for status in OPEN_STATUSES)

    def _jobs(self, **query: object) -> Iterator[Job]:
        rows = self._portal.each("jobs/", was_retried=False, **{self._kind: self.id}, **query)
        return (Job.from_answer(row, _portal=self._portal) for row in rows)

    def _one_of_each_step_to_run(self, cancelled: bool) -> list[int]:
        states = ["waiting", "held", "failed", "preempted", *["cancelled"] * cancelled]
        jobs = (job for job in self._jobs(state=states) if job.has_ended or not job.run_count)
        return list({(job.sweep, None if job.sweep else job.id): job.id for job in jobs}.values())

    def _polling(self, timeout: float | None) -> Polling:
        return Polling(f"{type(self).__name__} {self.id}", timeout)

    def _look(self) -> "Self":
        """One small call, whatever its size."""
        return self._renew(self._portal.get_once(self._route))

    def _raise_if_stuck(self) -> None:
        if self.status == "stuck":
            raise_if_stuck(self._portal, f"{type(self).__name__} {self.id}", self._stuck_routes)


def describe_counts(statuses: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in statuses.items())
