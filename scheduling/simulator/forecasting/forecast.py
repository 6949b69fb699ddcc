"""When waiting jobs should start: the planner, run forward twice.

Once on a guess of how long each job takes, and once with every job going on for as long as it may.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil

from scheduling.planner import plan
from scheduling.planner.decisions import Decisions, Why
from scheduling.planner.holdings import Holdings
from scheduling.planner.nodes import NEVER
from scheduling.planner.snapshot import DAY, AccountId, Job, JobId, Run, Snapshot
from scheduling.simulator.cluster import Cluster, covered_until

from .changes import Change
from .work_left import guess_work_left

LOOK_AHEAD_S = 7 * DAY
# A pass costs about as much as its snapshot has entries, so a large pool gets fewer and coarser passes.
MOST_ENTRIES = 250_000
MOST_PASSES = 600
FEWEST_PASSES = 20
# A pass is never put off by more than this part of the time so far, even if the passes then run out.
MOST_DELAY = 0.25

# Seconds of running that each job, waiting or not, has before it.
Guess = Callable[[Snapshot], Mapping[JobId, int]]


@dataclass(frozen=True, slots=True)
class Outlook:
    # The earliest likely start of each waiting job that starts by `looked_until`, or is promised a start.
    starts: Mapping[JobId, int]
    # For those whose wait is bounded by slices, protections and time limits: the latest start.
    latest: Mapping[JobId, int]
    looked_until: int


def forecast(
    snapshot: Snapshot,
    changes: Sequence[Change] = (),
    *,
    only: JobId | None = None,
    guess: Guess = guess_work_left,
) -> Outlook:
    """Assumes that no job arrives, and no change but these. With `only`, it answers for that job alone."""
    asked = {job.id for job in snapshot.waiting if only is None or job.id == only}
    likely = _Future(snapshot, changes, guess(snapshot))
    starts = likely.starts(asked)
    # As in a promise, one pass gives the notice and another hands the GPUs over, and each may be late.
    slowest = _SlowestFuture(snapshot, changes).starts(set(starts), late_by=2 * snapshot.settings.handover_s)
    # A run that ends early can let in a job that then stands in the way, so either future can be the later.
    latest = {job_id: max(time, starts[job_id]) for job_id, time in slowest.items()}
    starts |= {job_id: min(time, starts[job_id]) for job_id, time in slowest.items()}
    return Outlook(starts, latest, likely.looked_until)


class _Future:
    def __init__(self, first: Snapshot, changes: Sequence[Change], work_left: Mapping[JobId, int]) -> None:
        self.looked_until = first.now
        self._first = first
        self._cluster = Cluster(first)
        self._changes = deque(sorted(changes, key=lambda change: change.at))
        self._nodes_change_until = max(
            [
                *(change.at for change in changes if change.nodes),
                *(end for node in first.nodes for _, end in node.maintenance),
                *(booking.ends_at for booking in first.bookings),
                first.now,
            ]
        )
        self._work_left = dict(work_left)
        # When each run would have done its work, and when it leaves its GPUs.
        self._done_at: dict[JobId, int] = {}
        self._ends: dict[JobId, int] = {}
        # Nobody can tell when a silent node's runs or a stuck run will end, so they never do.
        reachable = {node.id for node in first.nodes if node.reachable}
        for run in first.runs:
            self._done_at[run.job.id] = first.now + work_left[run.job.id]
            if run.placement.keys() <= reachable and not _is_stuck(run, first):
                self._foresee_end(run)

    def starts(self, job_ids: set[JobId], *, late_by: int = 0) -> dict[JobId, int]:
        """A start that is still to come is put `late_by` later, though never past its promise."""
        unstarted = set(job_ids)
        starts: dict[JobId, int] = {}

        def expect_by(job_id: JobId, time: int) -> None:
            if job_id in unstarted:
                starts[job_id] = min(time, starts.get(job_id, time))

        for now, decisions in self._passes() if unstarted else ():
            # A real dispatcher keeps a promise that these sparse passes may be late for.
            for reservation in decisions.reservations:
                expect_by(reservation.job, max(reservation.promised_at, now))
            for start in decisions.starts:
                expect_by(start.job, now if now == self._first.now else now + late_by)
                unstarted.discard(start.job)
            if not unstarted:
                break
            if all(self._waits_in_vain(job_id, decisions) for job_id in unstarted):
                self.looked_until = self._first.now + LOOK_AHEAD_S
                break
        return starts

    def _waits_in_vain(self, job_id: JobId, decisions: Decisions) -> bool:
        why = decisions.waits[job_id].why if job_id in decisions.waits else None
        return why is Why.PAUSED or (why is Why.NO_NODES and self._is_settled())

    def _is_settled(self) -> bool:
        return self._cluster.now >= self._nodes_change_until and not self._ends

    def _passes(self) -> Iterator[tuple[int, Decisions]]:
        """The time and the decisions of each pass, until the look-ahead or the passes run out."""
        first, cluster = self._first, self._cluster
        horizon, holdings = first.now + LOOK_AHEAD_S, Holdings()
        for passes_left in reversed(range(_affordable_passes(first))):
            snapshot = cluster.snapshot()
            # Only `_waits_in_vain` reads the reasons.
            decisions = plan(snapshot, explain=first.paused or self._is_settled(), holdings=holdings)
            self._carry_out(decisions)
            self.looked_until = cluster.now
            yield cluster.now, decisions

            if not passes_left:
                return
            time = max(self._next_event(snapshot, decisions), self._next_affordable_time(passes_left))
            if time > horizon:
                self.looked_until = horizon
                return
            self._advance(time)

    def _carry_out(self, decisions: Decisions) -> None:
        cluster = self._cluster
        cluster.apply(decisions)
        for start in decisions.starts:
            self._done_at[start.job] = cluster.now + self._work_left[start.job]
            self._foresee_end(cluster.runs[start.job])
        for notice in decisions.preemptions:
            self._work_left[notice.job] = self._done_at[notice.job] - cluster.now
            self._ends[notice.job] = min(self._ends.get(notice.job, NEVER), notice.kill_at)

    def _foresee_end(self, run: Run) -> None:
        end = run.kill_at or min(self._done_at[run.job.id], _limit_ends_at(run))
        if end < NEVER:
            self._ends[run.job.id] = end

    def _advance(self, time: int) -> None:
        cluster = self._cluster
        while self._changes and self._changes[0].at <= time:
            change = self._changes.popleft()
            self._end_runs(change.at)
            cluster.change(change)
        self._end_runs(time)

    def _end_runs(self, time: int) -> None:
        cluster = self._cluster
        for end, job_id in sorted((end, job_id) for job_id, end in self._ends.items() if end <= time):
            cluster.advance(max(end, cluster.now))
            run = cluster.end(job_id, requeue=False)
            if end == run.kill_at and end < _limit_ends_at(run) and run.job.resumable:
                cluster.submit(replace(self._next_run_of(run), requeued_at=cluster.now))
            del self._ends[job_id]
        cluster.advance(max(time, cluster.now))

    def _next_run_of(self, run: Run) -> Job:
        """A job that has not saved yet will most likely do so on its notice."""
        return run.job

    def _next_event(self, snapshot: Snapshot, decisions: Decisions) -> int:
        times = [*self._ends.values(), *_times_of_running_out(snapshot)]
        if self._changes:
            times.append(self._changes[0].at)
        if decisions.wake_at is not None:
            times.append(decisions.wake_at)
        return max(min(times, default=NEVER), snapshot.now)

    def _next_affordable_time(self, passes_left: int) -> int:
        """Spreads the passes evenly on a log scale, so that each is late by a like share of the wait."""
        elapsed = self._cluster.now - self._first.now
        scale = max(elapsed, self._first.settings.handover_s, 1)
        delay = (LOOK_AHEAD_S / scale) ** (1 / passes_left) - 1
        now = self._cluster.now
        # People plan around a booking's start, so no pass is late for one.
        starts = [each.starts_at for each in self._cluster.bookings.values() if now < each.starts_at]
        return min([now + int(scale * min(delay, MOST_DELAY)), *starts])


class _SlowestFuture(_Future):
    """No run ends before a notice or its time limit."""

    def __init__(self, first: Snapshot, changes: Sequence[Change]) -> None:
        jobs = [*first.waiting, *(run.job for run in first.runs)]
        super().__init__(first, changes, {job.id: 2 * NEVER for job in jobs})

    def _next_run_of(self, run: Run) -> Job:
        """A job that is preempted with nothing saved comes back uninterrupted."""
        job, settings = run.job, self._first.settings
        if job.saves or not job.funded:
            return job
        seconds = settings.protection_s(limit_s=job.limit_s, lost_run_s=self._cluster.now - run.started_at)
        return replace(job, slice_s=seconds, covered_s=min(seconds, settings.covered_s))


def _affordable_passes(snapshot: Snapshot) -> int:
    entries = len(snapshot.waiting) + len(snapshot.runs) + len(snapshot.nodes) + len(snapshot.accounts)
    return max(FEWEST_PASSES, min(MOST_PASSES, MOST_ENTRIES // max(entries, 1)))


def _is_stuck(run: Run, snapshot: Snapshot) -> bool:
    return run.kill_at is not None and snapshot.now >= run.kill_at + snapshot.settings.stuck_after_s


def _limit_ends_at(run: Run) -> int:
    """A run has its notice at its time limit, and then its grace."""
    return run.started_at + run.job.limit_s + run.job.grace_s if run.job.limit_s else NEVER


def _times_of_running_out(snapshot: Snapshot) -> list[int]:
    """When runs will have used what they set aside, and then their project's free balance, and turn spare."""
    balances = {each.id: each.free_balance for each in snapshot.accounts if each.free_balance is not None}
    times = []
    spending: Counter[AccountId] = Counter()
    for run in snapshot.runs:
        if run.funded and run.job.booking is None and run.kill_at is None and run.job.project in balances:
            if covered_until(run) <= snapshot.now:
                spending[run.job.project] += run.job.gpus
            else:
                times.append(covered_until(run))
    return times + [snapshot.now + max(ceil(balances[each] / gpus), 1) for each, gpus in spending.items()]
