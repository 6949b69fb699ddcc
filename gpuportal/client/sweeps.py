"""A sweep that has been submitted."""

from collections.abc import Iterator
from itertools import islice

from .connection import LARGEST_PAGE
from .errors import JobFailed
from .jobs import OPEN_STATES, Job
from .polling import Polling
from .records import Handle


class Sweep(Handle):
    owner: str
    # How many of its jobs are in each state.
    states: dict[str, int]
    # From its submission, such as that the budget will not last.
    warnings: list[str] = []

    def __repr__(self) -> str:
        return f"<Sweep {self.id}: {', '.join(f'{count:,} {state}' for state, count in self.states.items())}>"

    @property
    def _route(self) -> str:
        return f"sweeps/{self.id}/"

    @property
    def size(self) -> int:
        return sum(self.states.values())

    @property
    def has_ended(self) -> bool:
        return not self._open_count

    def jobs(self) -> list[Job]:
        """In the order of their values."""
        return list(self._jobs())[::-1]

    def wait(self, timeout: float | None = None, *, check: bool = True) -> list[Job]:
        """Block until all of its jobs have ended, and return them. The rest is as for `Job.wait`."""
        polling = Polling(f"Sweep {self.id}", timeout)
        while True:
            with polling.riding_out_trouble():
                if self._look().has_ended:
                    jobs = self.jobs()
                    break
            polling.pause()
        if check and (failed := [job for job in jobs if not job.succeeded]):
            count = f"{len(failed):,} of the {len(jobs):,} jobs of sweep {self.id}"
            raise JobFailed(f"{count} did not finish. {failed[0].summary} See {failed[0].url}", jobs=failed)
        return jobs

    def as_completed(self, timeout: float | None = None) -> Iterator[Job]:
        """Each of its jobs once, as soon as it has ended, however it ended."""
        polling, seen = Polling(f"Sweep {self.id}", timeout), set[int]()
        while True:
            with polling.riding_out_trouble():
                self._look()
                if (count := self.size - self._open_count - len(seen)) > 0:
                    # The last to end come first, so this seldom reads more than what is new.
                    ended = self._jobs(order="ended", limit=min(max(count, 20), LARGEST_PAGE))
                    for job in reversed(list(islice((job for job in ended if job.id not in seen), count))):
                        seen.add(job.id)
                        yield job
                if len(seen) >= self.size:
                    return
            polling.pause()

    def cancel(self) -> "Sweep":
        """Cancel those of its jobs that have not ended."""
        return self._act("cancel")

    @property
    def _open_count(self) -> int:
        return sum(self.states.get(state, 0) for state in OPEN_STATES)

    def _jobs(self, **query: object) -> Iterator[Job]:
        rows = self._portal.each("jobs/", sweep=self.id, **query)
        return (Job.from_answer(row, _portal=self._portal) for row in rows)

    def _look(self) -> "Sweep":
        """One small call, whatever its size."""
        return self._renew(self._portal.get_once(self._route))
