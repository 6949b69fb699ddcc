"""Replays a workload through a policy, event by event. The policy never learns how long a job takes."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from heapq import heappop, heappush
from typing import Literal

from scheduling.planner import plan
from scheduling.planner.holdings import Holdings
from scheduling.planner.snapshot import Account, AccountId, Booking, Job, JobId, Node, Run, Settings, Snapshot

from . import baselines
from .cluster import Cluster, Policy
from .workload import SimulatedRun, Workload, WorkloadJob

# A preempted run holds its GPUs this long after its notice, and makes no progress.
GRACE_S = 60
# Every run but a job's first spends this long reloading.
RELOAD_S = 120

POLICIES: Mapping[str, Policy] = {"fairshare": plan, "fifo": baselines.fifo, "quota": baselines.quota}


def replay(
    workload: Workload,
    policy: str = "fairshare",
    *,
    settings: Settings = Settings(),  # noqa: B008 (it is frozen)
    on_progress: Callable[[int], object] | None = None,
) -> list[SimulatedRun]:
    """Every run up to `workload.until_s`, in the order of their ends."""
    if policy not in POLICIES:
        raise ValueError(f"There is no policy {policy!r}. Choose from {', '.join(POLICIES)}.")
    decide = POLICIES[policy]
    if decide is plan:
        decide = partial(plan, explain=False, holdings=Holdings())
    return _Replay(workload, decide, settings).run(on_progress)


class _Replay:
    def __init__(self, workload: Workload, policy: Policy, settings: Settings) -> None:
        self._workload = workload
        self._policy = policy
        self._settings = settings
        account_ids, accounts = _accounts(workload)
        size = workload.gpus_per_node
        nodes = [Node(id=index, cluster=0, gpus=size, installed_gpus=size) for index in range(workload.nodes)]
        bookings = [
            Booking(index, account_ids[each.account], each.gpus, each.start_s, each.end_s, each.whole_nodes)
            for index, each in enumerate(workload.bookings)
        ]
        self._cluster = Cluster(
            Snapshot(0, settings, accounts, nodes, runs=(), waiting=(), bookings=bookings)
        )
        self._arrivals = deque(sorted(_jobs(workload, account_ids, settings), key=lambda job: job.queued_at))
        self._work_left = [job.duration_s for job in workload.jobs]
        # When each run ends and how. The heap may also hold ends that a notice has since replaced.
        self._ends: dict[JobId, tuple[int, Literal["done", "preempted"]]] = {}
        self._end_heap: list[tuple[int, JobId]] = []
        # The first start promised for each job's next run, and for the run that it has now.
        self._first_promise: dict[JobId, int] = {}
        self._was_promised: dict[JobId, int | None] = {}
        self._booked: dict[JobId, list[tuple[int, int]]] = {}
        self._finished: list[SimulatedRun] = []

    def run(self, on_progress: Callable[[int], object] | None) -> list[SimulatedRun]:
        cluster, until = self._cluster, self._workload.until_s
        wake_at = None
        while (time := self._next_event(wake_at)) < until:
            cluster.advance(time)
            self._end_runs()
            while self._arrivals and self._arrivals[0].queued_at <= time:
                cluster.submit(self._arrivals.popleft())
            # With nobody waiting, no booking and no node draining, no policy has anything to decide.
            wake_at = self._decide() if cluster.waiting or cluster.bookings else None
            if on_progress:
                on_progress(time)

        cluster.advance(until)
        self._end_runs()
        for run in cluster.runs.values():
            self._record(run, "running")
        if on_progress:
            on_progress(until)
        return self._finished

    def _next_event(self, wake_at: int | None) -> int:
        heap = self._end_heap
        while heap and self._is_replaced(*heap[0]):
            heappop(heap)
        return min(
            heap[0][0] if heap else self._workload.until_s,
            self._arrivals[0].queued_at if self._arrivals else self._workload.until_s,
            self._workload.until_s if wake_at is None else wake_at,
        )

    def _is_replaced(self, time: int, job_id: JobId) -> bool:
        return job_id not in self._ends or self._ends[job_id][0] != time

    def _end_runs(self) -> None:
        heap = self._end_heap
        while heap and heap[0][0] <= self._cluster.now:
            time, job_id = heappop(heap)
            if not self._is_replaced(time, job_id):
                _, outcome = self._ends.pop(job_id)
                run = self._cluster.end(job_id, requeue=False)
                self._record(run, outcome)
                if outcome == "preempted":
                    self._requeue(run)

    def _requeue(self, run: Run) -> None:
        job, now = run.job, self._cluster.now
        if job.funded and not job.saves:
            protected_s = self._settings.protection_s(limit_s=job.limit_s, lost_run_s=now - run.started_at)
            job = replace(job, slice_s=protected_s)
        self._cluster.submit(replace(job, requeued_at=now))

    def _decide(self) -> int | None:
        cluster = self._cluster
        decisions = cluster.decide(self._policy)
        for reservation in decisions.reservations:
            self._first_promise.setdefault(reservation.job, reservation.promised_at)
        for start in decisions.starts:
            self._was_promised[start.job] = self._first_promise.pop(start.job, None)
            reload_s = 0 if cluster.runs[start.job].job.requeued_at is None else RELOAD_S
            self._end_at(cluster.now + reload_s + self._work_left[start.job], start.job, "done")
        for job_id, entry in decisions.entries.items():
            self._booked.setdefault(job_id, []).append((cluster.now, cluster.bookings[entry.booking].ends_at))
        for notice in decisions.preemptions:
            done_at, _ = self._ends[notice.job]
            if done_at > notice.kill_at:
                if self._workload.jobs[notice.job].saves:
                    # A run told to stop while it is still reloading has got nothing done.
                    self._work_left[notice.job] = min(self._work_left[notice.job], done_at - cluster.now)
                self._end_at(notice.kill_at, notice.job, "preempted")
        return decisions.wake_at

    def _end_at(self, time: int, job_id: JobId, outcome: Literal["done", "preempted"]) -> None:
        self._ends[job_id] = time, outcome
        heappush(self._end_heap, (time, job_id))

    def _record(self, run: Run, outcome: Literal["done", "preempted", "running"]) -> None:
        job = self._workload.jobs[run.job.id]
        promised = self._was_promised.pop(run.job.id)
        now = self._cluster.now
        booked = tuple((since, min(until, now)) for since, until in self._booked.pop(run.job.id, ()))
        self._finished.append(
            SimulatedRun(job, run.started_at, now, run.placement, outcome, promised, booked)
        )


def _accounts(workload: Workload) -> tuple[dict[str, AccountId], list[Account]]:
    """The tree that the projects' paths spell out. A project without a budget has weight 0."""
    named = [job.account for job in workload.jobs] + [booking.account for booking in workload.bookings]
    projects = dict.fromkeys(named, 0.0) | dict(workload.weights)
    # As in a live pool, weights that add up to more than there is shrink in proportion.
    if (granted := sum(projects.values())) > (gpus := workload.nodes * workload.gpus_per_node):
        projects = {project: weight * gpus / granted for project, weight in projects.items()}
    weights: dict[str, float] = {}
    for project, weight in sorted(projects.items()):
        parts = project.split("/")
        for depth in range(1, len(parts) + 1):
            path = "/".join(parts[:depth])
            weights[path] = weights.get(path, 0) + weight

    # Jobs belong to leaves, so a path that has both jobs and children gets a leaf of its own.
    parents = {path.rpartition("/")[0] for path in weights}
    leaves = {project: f"{project}/" if project in parents else project for project in projects}
    weights |= {leaf: projects[project] for project, leaf in leaves.items()}

    ids = {path: index for index, path in enumerate(weights)}
    accounts = [Account(ids[path], ids.get(path.rpartition("/")[0]), weights[path]) for path in weights]
    return {project: ids[leaf] for project, leaf in leaves.items()}, accounts


def _jobs(workload: Workload, account_ids: Mapping[str, AccountId], settings: Settings) -> Iterator[Job]:
    user_ids: dict[str, int] = {}
    for index, job in enumerate(workload.jobs):
        planned = Job(
            id=index,
            project=account_ids[job.account],
            user=user_ids.setdefault(job.user, len(user_ids)),
            gpus=job.gpus,
            slice_s=job.slice_s,
            grace_s=GRACE_S,
            queued_at=job.submit_s,
            funded=job.slice_s > 0,
            priority=job.priority,
            saves=job.saves,
        )
        yield _uninterrupted(planned, job, settings) if job.is_uninterrupted else planned


def _uninterrupted(planned: Job, job: WorkloadJob, settings: Settings) -> Job:
    return replace(
        planned,
        slice_s=settings.protection_s(limit_s=job.allowed_s),
        limit_s=job.allowed_s,
        marked_quick=job.slice_s <= settings.quick_max_slice_s,
    )
