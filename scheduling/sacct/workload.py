"""A history as a workload for the simulator. What sacct cannot know is assumed, and said."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import accumulate

from gpuportal.core.amounts import format_gpus
from gpuportal.core.durations import format_duration
from gpuportal.core.errors import Refused
from scheduling.planner.snapshot import Settings
from scheduling.simulator.reading import CLUSTER_LIMITS, MOST_JOBS
from scheduling.simulator.workload import Workload, WorkloadJob
from scheduling.submission_terms import DEFAULT_SLICE_S

from .reading import History, PastRun

SHORTEST_SLICE_S = 300
LONGEST_SLICE_S = Settings().max_slice_s


def workload_of(history: History, *, gpus: int | None = None, gpus_per_node: int | None = None) -> Workload:
    """Adds to what `history` has skipped and assumed."""
    runs = _replayable(history)
    if gpus_per_node is None:
        most = max(math.ceil(run.gpus / run.node_count) for run in runs)
        gpus_per_node = min(most, CLUSTER_LIMITS["gpus_per_node"])
        history.assumed.append(
            f"A node has {format_gpus(gpus_per_node)}, the most that a job had on one. "
            "--gpus-per-node changes that."
        )
    if gpus is None:
        gpus = _peak(runs)
        history.assumed.append(
            f"The cluster has {format_gpus(gpus)}, the most in use at once. --gpus changes that."
        )
    nodes = math.ceil(gpus / gpus_per_node)
    history.assumed += _assumptions(runs)

    origin = runs[0].submitted_at
    jobs = _jobs(runs, origin)
    length_s = int((max(run.ended_at for run in runs) - origin).total_seconds())
    return Workload(jobs, _weights(jobs, nodes * gpus_per_node), nodes, gpus_per_node, length_s)


def _replayable(history: History) -> list[PastRun]:
    longest = timedelta(seconds=CLUSTER_LIMITS["until_s"])
    earliest = max(run.ended_at for run in history.runs) - longest
    runs = [run for run in history.runs if run.submitted_at >= earliest][-MOST_JOBS:]
    if not runs:
        raise Refused(f"No job was submitted within the last {longest.days} days of this history.")
    if older := len(history.runs) - len(runs):
        history.skipped[f"jobs before the last {longest.days} days or {MOST_JOBS:,} jobs"] = older
    return runs


def _assumptions(runs: Sequence[PastRun]) -> list[str]:
    bounds = f"{format_duration(SHORTEST_SLICE_S)} to {format_duration(LONGEST_SLICE_S)}"
    assumed = [
        f"A job's slice is its time limit, kept within {bounds}, or {format_duration(DEFAULT_SLICE_S)} "
        "if it has none. Every job is funded and resumable.",
        "Each account's weight is its part of the GPU-hours used. Edit budgets.csv to try others.",
    ]
    if without := sum(not run.account for run in runs):
        assumed.append(f"Users stand in for accounts in the {without:,} jobs that name none.")
    return assumed


def _jobs(runs: Sequence[PastRun], origin: datetime) -> list[WorkloadJob]:
    seen: Counter[str] = Counter()
    jobs = []
    for run in runs:
        seen[run.job_id] += 1
        jobs.append(
            WorkloadJob(
                name=run.job_id if seen[run.job_id] == 1 else f"{run.job_id}-{seen[run.job_id]}",
                submit_s=int((run.submitted_at - origin).total_seconds()),
                duration_s=run.length_s,
                gpus=run.gpus,
                account=(run.account or run.user).replace("/", "-"),  # a slash would make a tree
                user=run.user,
                slice_s=max(SHORTEST_SLICE_S, min(run.time_limit_s or DEFAULT_SLICE_S, LONGEST_SLICE_S)),
            )
        )
    return jobs


def _peak(runs: Sequence[PastRun]) -> int:
    changes = [change for run in runs for change in ((run.started_at, run.gpus), (run.ended_at, -run.gpus))]
    return max(accumulate(gpus for _, gpus in sorted(changes)))


def _weights(jobs: Sequence[WorkloadJob], gpus: int) -> dict[str, float]:
    used: Counter[str] = Counter()
    for job in jobs:
        used[job.account] += job.gpus * job.duration_s
    total = used.total()
    # In hundredths of a GPU, and never 0.
    return {account: max(1, 100 * gpus * used[account] // total) / 100 for account in sorted(used)}
