"""A job that has been submitted."""

from collections.abc import Callable, Iterator
from datetime import datetime

import msgspec

from .code.renewing import with_new_snapshots
from .connection import Json
from .errors import Conflict, JobFailed, NotFound
from .logs import LogChunk, LogReader, lines_of
from .parents import Parent, raise_if_stuck
from .polling import OnTrouble, Polling
from .records import Code, Handle, Run, Wait, WayIn
from .terms import Named, stop_waiting_body

OPEN_STATES = ["waiting", "held", "running"]


class Job(Handle):
    name: str
    # waiting, held or running, and in the end finished, failed, cancelled or preempted
    state: str
    owner: str
    project_path: str
    # Where it runs or last ran, and all that it names.
    pool: str
    pools: list[str]
    gpus: int
    sweep: int | None
    # A job that did not finish and is submitted again gives its place to the new try.
    first_try: int | None
    was_retried: bool
    submitted_at: datetime
    ended_at: datetime | None
    exit_code: int | None
    # Why it ended, where the state alone does not say.
    note: str
    run_count: int
    waiting: Wait | None = msgspec.field(name="wait")
    # Whether any of its runs found that the code had changed.
    code_changed: bool = False
    # From its submission, such as that the budget will not last.
    warnings: list[str] = []

    def __repr__(self) -> str:
        return f"<Job {self.id}{f' {self.name!r}' if self.name else ''}: {self.state}>"

    @property
    def _route(self) -> str:
        return f"jobs/{self.id}/"

    @property
    def url(self) -> str:
        """Its page."""
        return f"{self._portal.url}/jobs/{self.id}/"

    @property
    def as_parent(self) -> str:
        """How `after` names it."""
        return str(self.id)

    @property
    def has_ended(self) -> bool:
        """A preemption is no ending, unless the job is not resumable."""
        return self.ended_at is not None

    @property
    def succeeded(self) -> bool:
        return self.state == "finished"

    @property
    def summary(self) -> str:
        """How it stands or ended, in a sentence or two."""
        if not self.has_ended:
            return f"Job {self.id} is {self.state}. {self.waiting.sentence if self.waiting else ''}".strip()
        is_told = self.exit_code is None or f"code {self.exit_code}." in self.note
        exit_code = "" if is_told else f", with the exit code {self.exit_code}"
        state = f"was {self.state}" if self.state in ("cancelled", "preempted") else self.state
        return f"Job {self.id} {state}{exit_code}. {self.note}".strip()

    def wait(self, timeout: float | None = None, *, check: bool = True) -> "Job":
        """Block until it has ended, through preemptions and the portal's restarts.

        Raises JobFailed unless it finished or `check` is false, and TimedOut after `timeout` seconds.
        Raises Stuck if it cannot start because a parent did not finish.
        """
        polling = Polling(f"Job {self.id}", timeout)
        while True:
            with polling.riding_out_trouble():
                if self._look(polling).has_ended:
                    break
                if ((self.raw["wait"] or {}).get("waits_for") or {}).get("kind") == "failed_parent":
                    raise_if_stuck(self._portal, f"Job {self.id}", [self._route])
            polling.pause()
        if check and not self.succeeded:
            raise JobFailed(f"{self.summary} See {self.url}", jobs=[self])
        return self

    def logs(self, *, follow: bool = False, run: int | None = None, rank: int = 0) -> Iterator[str]:
        """The lines of all its runs, or of one. With `follow`, it goes on from there until the job ends."""
        return lines_of(self.follow_log(run or 1, rank=rank) if follow else self.read_log(run, rank=rank))

    def read_log(self, run: int | None = None, *, rank: int = 0) -> Iterator[LogChunk]:
        """What `logs` makes its lines of."""
        run_count = self.refresh().run_count
        if run and run > run_count:
            had = f"has had runs 1 to {run_count}" if run_count else "has not run"
            raise NotFound(f"Job {self.id} {had}.")
        return LogReader(self._portal.get, self.id, run or 1, rank).read(through_run=run or run_count)

    def follow_log(
        self,
        from_run: int = 1,
        *,
        rank: int = 0,
        on_look: Callable[["Job"], None] | None = None,
        on_trouble: OnTrouble | None = None,
    ) -> Iterator[LogChunk]:
        """The log as it is written, progress bars included. `on_look` hears how an open job stands."""
        reader = LogReader(self._portal.get_once, self.id, from_run, rank)
        polling = Polling(f"Job {self.id}", None, on_trouble)
        while True:
            # A cluster that is briefly away is no reason to give up. An ended job's log may be gone for good.
            with polling.riding_out_trouble(*([] if self.has_ended else [Conflict])):
                # Its state first: a log that is read after its run has ended is whole.
                had_ended = self._look(polling).has_ended
                for chunk in reader.read(through_run=self.run_count):
                    polling.note_news()
                    yield chunk
                if had_ended:
                    return
                if on_look:
                    on_look(self)
            polling.pause()

    def runs(self) -> list[Run]:
        """The first comes first."""
        return [Run.from_answer(run) for run in self._portal.each(f"{self._route}runs/")][::-1]

    def code(self) -> Code | None:
        """None if its submission recorded none."""
        version = self._portal.get(f"{self._route}program/").get("code_version")
        return Code.from_answer(version) if version else None

    def diff(self) -> str:
        """What was not committed at its submission, as a patch. It is for its owner alone."""
        return self._portal.get(f"{self._route}diff/")["diff"]

    def way_in(self) -> WayIn:
        """For a session's owner: its link and commands."""
        return WayIn.from_answer(self._portal.post(f"{self._route}session/"))

    def kubeconfig(self) -> Json:
        """For the owner of a session on Kubernetes: credentials that open its Pod and nothing else."""
        return self._portal.post(f"{self._route}kubeconfig/")

    def parents(self) -> list[Parent]:
        return msgspec.convert(self._portal.get(f"{self._route}parents/"), list[Parent])

    def results(self) -> dict[str, float | None]:
        """What it gave to `gpuportal.job.report`. None stands for NaN and infinity."""
        return dict(self._portal.get(f"{self._route}results/"))

    def latest_try(self) -> "Job":
        """The job that has taken its place, or else itself."""
        if not self.refresh().was_retried:
            return self
        tries = self._portal.get("jobs/", first_try=self.first_try or self.id, limit=1)["results"]
        return Job.from_answer(tries[0], _portal=self._portal)

    def stop_waiting(self, parent: Named | None = None) -> "Job":
        """Go ahead without one parent, or without any."""
        return self._act("stop-waiting", stop_waiting_body(parent))

    def cancel(self) -> "Job":
        """A queued job ends at once. A running one gets its notice and its grace."""
        return self._act("cancel")

    def hold(self) -> "Job":
        return self._act("hold")

    def release(self) -> "Job":
        return self._act("release")

    def resubmit(self, *, snapshot: bool = False) -> "Job":
        """A new job like this ended one, with an empty checkpoint folder.

        If this one did not finish, the new one takes its place: as a parent, and in its sweep or pipeline.
        With `snapshot`, its snapshot is taken anew.
        """
        body = with_new_snapshots(self._portal, [self.id]) if snapshot else None
        return Job.from_answer(self._portal.post_jobs(f"{self._route}resubmit/", body), _portal=self._portal)

    def _look(self, polling: Polling) -> "Job":
        before = self.state, self.run_count
        self._renew(self._portal.get_once(self._route))
        if (self.state, self.run_count) != before:
            polling.note_news()
        return self
