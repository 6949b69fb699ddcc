"""How far a job or a sweep has come. A job that was submitted again counts as its latest try."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from django.db.models import Count, Q, QuerySet

from scheduling.jobs.waiting_for import WaitKind
from scheduling.models import Dependency, Job, Sweep

from .refs import Ref, job_ids, naming, sweep_ids

# A job's *status* is its state, or one of these two while it is queued behind a parent.
BLOCKED, STUCK = "blocked", "stuck"
OPEN_STATUSES = (Job.State.RUNNING.value, Job.State.WAITING.value, Job.State.HELD.value, BLOCKED, STUCK)
# Many jobs have the first of these that any of them has.
STATUSES = (*OPEN_STATUSES, *(state.value for state in Job.UNSUCCESSFUL), Job.State.FINISHED.value)
_LISTED = ("name", "state", "wait_kind", "first_try", "sweep", "pool", "exit_code")


def status_of(state: str, wait_kind: str) -> str:
    if state in Job.QUEUED and wait_kind == WaitKind.FAILED_PARENT:
        return STUCK
    return BLOCKED if (state, wait_kind) == (Job.State.WAITING, WaitKind.PARENT) else str(state)


@dataclass(frozen=True)
class Tally:
    """How many jobs have each status."""

    counts: Counter[str]

    @classmethod
    def of(cls, parts: Iterable["Tally"]) -> "Tally":
        return Tally(sum((part.counts for part in parts), Counter()))

    @property
    def in_order(self) -> dict[str, int]:
        """What is over comes first, as in a progress bar."""
        order = (*reversed(STATUSES[len(OPEN_STATUSES) :]), *OPEN_STATUSES)
        return {status: self.counts[status] for status in order if self.counts[status]}

    @property
    def status(self) -> str:
        return next((status for status in STATUSES if self.counts[status]), Job.State.FINISHED.value)

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def finished(self) -> int:
        return self.counts[Job.State.FINISHED]

    @property
    def failed(self) -> int:
        return sum(self.counts[state] for state in Job.FAILURES)

    @property
    def cancelled(self) -> int:
        return self.counts[Job.State.CANCELLED]

    @property
    def is_open(self) -> bool:
        return self.status in OPEN_STATUSES


@dataclass(frozen=True)
class Progress(Tally):
    # The sweep, or the job's latest try.
    subject: Job | Sweep
    # How many jobs are in each state, whether blocked or not.
    states: Counter[str]

    @property
    def is_sweep(self) -> bool:
        return isinstance(self.subject, Sweep)


@dataclass(frozen=True)
class Parent:
    dependency: Dependency
    progress: Progress

    @property
    def is_met(self) -> bool:
        """Whether the child no longer waits for it."""
        if self.dependency.is_waived:
            return True
        if self.dependency.takes_any_end:
            return not self.progress.is_open
        return self.progress.status == Job.State.FINISHED

    @property
    def is_in_the_way(self) -> bool:
        """Whether it stays unmet until somebody acts."""
        return not self.is_met and (not self.progress.is_open or self.progress.counts[STUCK] > 0)


def latest_tries(refs: Collection[Ref]) -> QuerySet[Job]:
    """The jobs that stand for these jobs and sweeps today."""
    firsts = job_ids(refs)
    return Job.objects.filter(
        Q(pk__in=firsts) | Q(first_try__in=firsts) | Q(sweep__in=sweep_ids(refs)), was_retried=False
    )


def progress_of(refs: Collection[Ref]) -> dict[Ref, Progress]:
    """In three queries at most."""
    progress = {
        Ref(job.first_try_or_own_id): Progress(
            Counter([status_of(job.state, job.wait_kind)]), job, Counter([job.state])
        )
        for job in latest_tries([ref for ref in refs if not ref.is_sweep]).only(*_LISTED)
    }
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    states: dict[int, Counter[str]] = defaultdict(Counter)
    members = latest_tries([ref for ref in refs if ref.is_sweep]).values_list("sweep", "state", "wait_kind")
    for sweep_id, state, wait_kind, count in members.annotate(Count("id")):
        counts[sweep_id][status_of(state, wait_kind)] += count
        states[sweep_id][state] += count
    sweeps = Sweep.objects.filter(pk__in=sweep_ids(refs)).select_related("owner")
    for sweep in sweeps.only("name", "max_running", "owner"):
        progress[sweep.ref] = Progress(counts[sweep.pk], sweep, states[sweep.pk])
    return progress


def parents_of(children: Collection[Ref]) -> Mapping[Ref, list[Parent]]:
    """In the order in which each child named them. A child with none gives an empty list."""
    dependencies = list(Dependency.objects.filter(naming(children)).order_by("id"))
    progress = progress_of({dependency.parent for dependency in dependencies})
    parents = defaultdict(list)
    for dependency in dependencies:
        parents[dependency.child].append(Parent(dependency, progress[dependency.parent]))
    return parents
