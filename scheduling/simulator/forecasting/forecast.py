"""When waiting jobs should start: the planner, run forward on a guess of how long each job takes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import ceil

from scheduling.planner import plan
from scheduling.planner.decisions import Decisions
from scheduling.planner.snapshot import DAY, AccountId, JobId, Run, Snapshot

from .cluster import Cluster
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
    # The expected start of each waiting job that starts by `looked_until`, or is promised a start.
    starts: Mapping[JobId, int]
    looked_until: int


def forecast(snapshot: Snapshot, *, only: JobId | None = None, guess: Guess = guess_work_left) -> Outlook:
    """Assumes that no job arrives and no node changes. With `only`, it answers for that job alone."""
    unstarted = {job.id for job in snapshot.waiting if only is None or job.id == only}
    starts: dict[JobId, int] = {}

    def expect_by(job_id: JobId, time: int) -> None:
        if job_id in unstarted:
            starts[job_id] = min(time, starts.get(job_id, time))

    future = _Future(snapshot, guess(snapshot))
    for now, decisions in future.passes():
        # A real dispatcher keeps a promise that these sparse passes may be late for.
        for reservation in decisions.reservations:
            expect_by(reservation.job, max(reservation.promised_at, now))
        for start in decisions.starts:
            expect_by(start.job, now)
            unstarted.discard(start.job)
        if not unstarted:
            break
    return Outlook(starts, future.looked_until)


class _Future:
    def __init__(self, first: Snapshot, work_left: Mapping[JobId, int]) -> None:
        self.looked_until = first.now
        self._first = first
        self._cluster = Cluster(first)
        self._work_left = dict(work_left)
        # Nobody can tell when a silent node's runs or a stuck run will end, so they never do.
        reachable = {node.id for node in first.nodes if node.reachable}
        self._ends = {
            run.job.id: first.now + work_left[run.job.id] if run.kill_at is None else run.kill_at
            for run in first.runs
            if run.placement.keys() <= reachable and not _is_stuck(run, first)
        }

    def passes(self) -> Iterator[tuple[int, Decisions]]:
        """The time and the decisions of each pass, until the look-ahead or the passes run out."""
        first, cluster = self._first, self._cluster
        horizon = first.now + LOOK_AHEAD_S
        for passes_left in reversed(range(_affordable_passes(first))):
            snapshot = cluster.snapshot()
            decisions = plan(snapshot)
            self._carry_out(decisions)
            self.looked_until = cluster.now
            yield cluster.now, decisions

            if not passes_left:
                return
            time = max(self._next_event(snapshot, decisions), self._next_affordable_time(passes_left))
            # Once no run will end, waiting longer changes nothing.
            if time > horizon or not self._ends:
                self.looked_until = horizon
                return
            self._advance(time)

    def _carry_out(self, decisions: Decisions) -> None:
        now = self._cluster.now
        self._cluster.apply(decisions)
        for start in decisions.starts:
            self._ends[start.job] = now + self._work_left[start.job]
        for notice in decisions.preemptions:
            self._work_left[notice.job] = self._ends[notice.job] - now
            self._ends[notice.job] = min(self._ends[notice.job], notice.kill_at)

    def _advance(self, time: int) -> None:
        cluster = self._cluster
        for end, job_id in sorted((end, job_id) for job_id, end in self._ends.items() if end <= time):
            run = cluster.runs[job_id]
            cluster.advance(max(end, cluster.now))
            cluster.end(job_id, requeue=end == run.kill_at and run.job.resumable)
            del self._ends[job_id]
        cluster.advance(time)

    def _next_event(self, snapshot: Snapshot, decisions: Decisions) -> int:
        times = [*self._ends.values(), *_times_of_running_out(snapshot)]
        if decisions.wake_at is not None:
            times.append(decisions.wake_at)
        return max(min(times, default=0), snapshot.now)

    def _next_affordable_time(self, passes_left: int) -> int:
        """Spreads the passes evenly on a log scale, so that each is late by a like share of the wait."""
        elapsed = self._cluster.now - self._first.now
        scale = max(elapsed, self._first.settings.handover_s, 1)
        delay = (LOOK_AHEAD_S / scale) ** (1 / passes_left) - 1
        return self._cluster.now + int(scale * min(delay, MOST_DELAY))


def _affordable_passes(snapshot: Snapshot) -> int:
    entries = len(snapshot.waiting) + len(snapshot.runs) + len(snapshot.nodes) + len(snapshot.accounts)
    return max(FEWEST_PASSES, min(MOST_PASSES, MOST_ENTRIES // max(entries, 1)))


def _is_stuck(run: Run, snapshot: Snapshot) -> bool:
    return run.kill_at is not None and snapshot.now >= run.kill_at + snapshot.settings.stuck_after_s


def _times_of_running_out(snapshot: Snapshot) -> list[int]:
    """When runs past their slice will have spent their project's free balance, and turn spare."""
    spending: Counter[AccountId] = Counter()
    for run in snapshot.runs:
        if run.funded and run.kill_at is None and run.slice_ends_at <= snapshot.now:
            spending[run.job.project] += run.job.gpus
    return [
        snapshot.now + max(ceil(account.free_balance / spending[account.id]), 1)
        for account in snapshot.accounts
        if account.free_balance is not None and spending[account.id]
    ]
