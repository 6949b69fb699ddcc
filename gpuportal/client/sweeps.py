"""A sweep that has been submitted."""

from collections.abc import Iterator
from itertools import islice

from .batches import Batch
from .connection import LARGEST_PAGE
from .jobs import Job
from .records import Record
from .terms import Named, stop_waiting_body


class Trial(Record):
    """What came of one job of a sweep."""

    # Of its latest try.
    id: int
    status: str
    exit_code: int | None
    values: dict[str, str]
    # What it gave to `gpuportal.job.report`. None stands for NaN and infinity.
    results: dict[str, float | None]
    # Whether any run of its latest try found that the code had changed.
    code_changed: bool
    tries: int
    # Over all of its tries.
    ran_seconds: int
    charged_gpu_seconds: int


class Sweep(Batch, kw_only=True):
    # How many of its jobs are in each state.
    states: dict[str, int]
    max_running: int | None

    @property
    def _stuck_routes(self) -> list[str]:
        return [self._route]

    def as_completed(self, timeout: float | None = None) -> Iterator[Job]:
        """Each of its jobs once, as soon as it has ended, however it ended."""
        polling, seen = self._polling(timeout), set[int]()
        while True:
            with polling.riding_out_trouble():
                self._look()
                if (count := self.size - self._open_count - len(seen)) > 0:
                    # The last to end come first, so this seldom reads more than what is new.
                    ended = self._jobs(order="ended", limit=min(max(count, 20), LARGEST_PAGE))
                    new = (job for job in ended if (job.first_try or job.id) not in seen)
                    for job in reversed(list(islice(new, count))):
                        seen.add(job.first_try or job.id)
                        yield job
                if len(seen) >= self.size:
                    return
                self._raise_if_stuck()
            polling.pause()

    def results(self) -> list[Trial]:
        """In the order of their values."""
        return [Trial.from_answer(row) for row in self._portal.get(f"{self._route}results/")["jobs"]]

    def limit(self, max_running: int | None) -> "Sweep":
        """Set how many of its jobs may run at a time, or with None any number. It stops none that runs."""
        return self._renew(self._portal.patch(self._route, {"max_running": max_running}))

    def stop_waiting(self, parent: Named | None = None) -> "Sweep":
        """As for a job."""
        return self._act("stop-waiting", stop_waiting_body(parent))
