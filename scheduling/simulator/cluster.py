"""A model of a pool that does what a planner decides. It can start from any snapshot, live or made up."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from scheduling.planner.decisions import Decisions
from scheduling.planner.ordering.balance import funded_again, slice_cost
from scheduling.planner.snapshot import AccountId, Booking, BookingId, Job, JobId, Run, Snapshot

from .backlog import Backlog
from .forecasting.changes import Change
from .usage import Usage

Policy = Callable[[Snapshot], Decisions]


class Cluster:
    """Knows nothing of how long jobs take: its caller says when a run ends.

    A step is `advance(time)`, then any `submit` and `end`, then `decide(plan)`.
    """

    def __init__(self, first: Snapshot) -> None:
        self.now = first.now
        self.runs = {run.job.id: run for run in first.runs}
        self.waiting = {job.id: job for job in first.waiting}
        self._backlog = Backlog(first.waiting)
        self._first = first
        self._nodes = first.nodes
        self._reservations = first.reservations
        self._replacements = {replacement.job: replacement for replacement in first.replacements}
        self._usage = Usage(first.accounts, first.now, first.settings.standing_window_s)
        self.bookings = {each.id: each for each in first.bookings if not each.is_over(first.now)}
        # Each start and end of a booking that is yet to come, with the GPUs that come or go.
        self._edges = deque(sorted(_edges_of(self.bookings.values(), first.now)))
        self._pass_edges(first.now)
        for run in first.runs:
            self._meter(run, run.job.gpus)
        # What each project with a limit has to spend, including what its slices have set aside.
        self._funds = {a.id: a.free_balance for a in first.accounts if a.free_balance is not None}
        for project, amount in self._set_aside().items():
            self._funds[project] += amount

    def decide(self, policy: Policy) -> Decisions:
        """Makes one pass and applies it.

        The policy sees only the front of each kind of job, and more when that was all served. So `waits`
        may leave out jobs that are behind one just like them: `policy(snapshot())` explains them all.
        """
        reserved = [self.waiting[r.job] for r in self._reservations if r.job in self.waiting]
        depth = 2
        while True:
            front = {job.id: job for job in self._backlog.front(depth) + reserved}
            decisions = policy(self._snapshot(list(front.values())))
            served = [front[start.job] for start in decisions.starts]
            served += [front[r.job] for r in decisions.reservations if r.job in front]
            if not self._backlog.hides_a_turn(depth, served):
                self.apply(decisions)
                return decisions
            depth *= 8

    def snapshot(self) -> Snapshot:
        return self._snapshot(list(self.waiting.values()))

    def _snapshot(self, waiting: list[Job]) -> Snapshot:
        return Snapshot(
            now=self.now,
            settings=self._first.settings,
            accounts=self._usage.accounts(self.now, self._free_balances()),
            nodes=self._nodes,
            runs=list(self.runs.values()),
            waiting=waiting,
            reservations=self._reservations,
            replacements=list(self._replacements.values()),
            paused=self._first.paused,
            bookings=list(self.bookings.values()),
        )

    def apply(self, decisions: Decisions) -> None:
        for notice in decisions.preemptions:
            self.runs[notice.job] = replace(self.runs[notice.job], kill_at=notice.kill_at)
        for run in map(self.runs.__getitem__, decisions.protected_again):
            until = run.protection_due_until or run.slice_ends_at
            self.runs[run.job.id] = replace(run, slice_ends_at=until, protection_due_until=None)
        for start in decisions.starts:
            job = self.waiting.pop(start.job)
            self._backlog.remove(job)
            self._replacements.pop(job.id, None)
            slice_ends_at = self.now + job.slice_s if start.funded else self.now
            run = self.runs[job.id] = Run(
                job,
                start.placement,
                self.now,
                slice_ends_at,
                start.funded,
                start.quick,
                None,
                start.displaced,
            )
            self._meter(run, job.gpus)
        for job_id, entry in decisions.entries.items():
            run = self.runs[job_id]
            job = replace(run.job, booking=entry.booking)
            self._swap(replace(run, job=job, funded=True, slice_ends_at=entry.protected_until))
        for key, booked in decisions.booked.items():
            if booked.placement != self.bookings[key].placement:
                self.bookings[key] = replace(self.bookings[key], placement=booked.placement)
        self._reservations = decisions.reservations

    def advance(self, time: int) -> None:
        """Moves the clock. A run that has used what it set aside turns spare if its project has run out."""
        self._pass_edges(time)
        self.now = time
        if spent := {project for project, balance in self._free_balances().items() if balance <= 0}:
            for run in list(self.runs.values()):
                if (
                    _is_charged(run)
                    and run.job.project in spent
                    and covered_until(run) <= time
                    and not run.kill_at
                ):
                    self._meter(run, -run.job.gpus)
                    self.runs[run.job.id] = replace(
                        run, funded=False, slice_ends_at=min(run.slice_ends_at, time)
                    )

    def _pass_edges(self, until: int) -> None:
        while self._edges and self._edges[0][0] <= until:
            self.now, gpus, key = self._edges.popleft()
            self._usage.book(self.now, self.bookings[key].project, gpus)
            if gpus < 0:
                del self.bookings[key]
                for run in [run for run in self.runs.values() if run.job.booking == key]:
                    self._swap(replace(run, job=replace(run.job, booking=None)))

    def _swap(self, run: Run) -> None:
        self._meter(self.runs[run.job.id], -run.job.gpus)
        self.runs[run.job.id] = run
        self._meter(run, run.job.gpus)

    def change(self, change: Change) -> None:
        if changed := {node.id: node for node in change.nodes}:
            self._nodes = [changed.get(node.id, node) for node in self._nodes]
        for account, weight in change.weights.items():
            self._usage.reweigh(account, weight)
        for project in change.funding.keys() & self._funds.keys():
            funding, charged = change.funding[project], self._usage.charged(project, self.now)
            left = max(self._funds[project] - charged, 0)
            self._funds[project] = charged + min(left + funding.begun, funding.at_most)
            self._fund_again(project)
        self.advance(self.now)

    def _fund_again(self, project: AccountId) -> None:
        """A run that had turned spare is charged again, and gets no slice."""
        costs = {
            run.job.id: slice_cost(run.job)
            for run in self.runs.values()
            if run.job.project == project and run.job.funded and not (run.funded or run.kill_at)
        }
        if not costs:
            return
        for job_id in funded_again(costs, self._free_balances()[project]):
            run = self.runs[job_id] = replace(self.runs[job_id], funded=True)
            self._meter(run, run.job.gpus)

    def submit(self, job: Job) -> None:
        if job.booking is not None:
            job = replace(job, booking=None)
        self.waiting[job.id] = job
        self._backlog.add(job)

    def end(self, job_id: JobId, *, requeue: bool) -> Run:
        run = self.runs.pop(job_id)
        self._meter(run, -run.job.gpus)
        if run.job.project in self._funds:
            self._fund_again(run.job.project)  # from what the run had set aside and not used
        if requeue:
            self.submit(replace(run.job, requeued_at=self.now))
        return run

    def _meter(self, run: Run, gpus: int) -> None:
        if _is_charged(run):
            self._usage.hold(self.now, run.job.project, run.job.user, gpus)

    def _free_balances(self) -> dict[AccountId, int]:
        set_aside = self._set_aside()
        return {
            project: funds - self._usage.charged(project, self.now) - set_aside[project]
            for project, funds in self._funds.items()
        }

    def _set_aside(self) -> dict[AccountId, int]:
        amounts = dict.fromkeys(self._funds, 0)
        for run in self.runs.values() if amounts else ():
            job = run.job
            if _is_charged(run) and job.project in amounts:
                amounts[job.project] += job.gpus * (max(covered_until(run) - self.now, 0) + job.grace_s)
        return amounts


def _edges_of(bookings: Iterable[Booking], now: int) -> Iterator[tuple[int, int, BookingId]]:
    for booking in bookings:
        yield max(booking.starts_at, now), booking.gpus, booking.id
        yield booking.ends_at, -booking.gpus, booking.id


def _is_charged(run: Run) -> bool:
    return run.funded and run.job.booking is None


def covered_until(run: Run) -> int:
    """Until when the hours that the run has set aside pay for it."""
    covered_s = run.job.covered_s
    return min(run.slice_ends_at, run.started_at + covered_s) if covered_s else run.slice_ends_at
