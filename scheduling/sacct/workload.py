"""A history as a workload for the simulator. What sacct cannot know is assumed, and said."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from gpuportal.core.errors import Refused
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.lib.durations import format_duration
from gpuportal.core.lib.plurals import counted
from scheduling.models import PoolSettings
from scheduling.simulator.files.reading import CLUSTER_LIMITS, LONGEST_TIME_S, MOST_JOBS
from scheduling.simulator.files.writing import write_workload_files
from scheduling.simulator.workload import WorkloadJob

from .reading import History
from .runs import PastRun, PastRuns

# The simulator plans with a new pool's settings too.
_POOL = PoolSettings()


def write_as_workload(
    history: History, folder: Path, *, gpus: int | None = None, gpus_per_node: int | None = None
) -> None:
    """Adds to what `history` has skipped and assumed."""
    _drop_older(history)
    runs = history.runs
    if gpus_per_node is None:
        gpus_per_node = min(runs.most_gpus_on_a_node(), CLUSTER_LIMITS["gpus_per_node"])
        history.assumed.append(
            f"A node has {format_gpus(gpus_per_node)}, the most that a job had on one. "
            "--gpus-per-node changes that."
        )
    if gpus is None:
        gpus = runs.most_gpus_at_once()
        history.assumed.append(
            f"The cluster has {format_gpus(gpus)}, the most in use at once. --gpus changes that."
        )
    nodes = math.ceil(gpus / gpus_per_node)
    history.assumed += _assumptions(runs)

    origin, end = runs.span()
    cluster = {"nodes": nodes, "gpus_per_node": gpus_per_node, "until_s": int((end - origin).total_seconds())}
    write_workload_files(_jobs(runs, origin), _weights(runs, nodes * gpus_per_node), cluster, folder)


def _drop_older(history: History) -> None:
    longest = timedelta(seconds=CLUSTER_LIMITS["until_s"])
    _, end = history.runs.span()
    if older := history.runs.drop_older(submitted_from=end - longest, most=MOST_JOBS):
        history.skipped[f"jobs before the last {longest.days} days or {MOST_JOBS:,} jobs"] = older
    if not history.runs:
        raise Refused(f"No job was submitted within the last {longest.days} days of this history.")


def _assumptions(runs: PastRuns) -> list[str]:
    bounds = f"{format_duration(_POOL.min_slice_s)} to {format_duration(_POOL.max_slice_s)}"
    assumed = [
        "Every job is funded. Whether it checkpoints is unknown, so `simulate` shows both futures.",
        "If it never saves, it is protected to its time limit, "
        f"or for {format_duration(_POOL.default_limit_s)} if it has none.",
        f"If it saves, its slice is its time limit, kept within {bounds}, "
        f"or {format_duration(_POOL.usual_slice_s)} if it has none.",
        "Each account's weight is its part of the GPU-hours used. Edit budgets.csv to try others.",
    ]
    if without := runs.count_without_account():
        assumed.append(f"Users stand in for accounts in {counted(without, 'job')} without one.")
    return assumed


def _jobs(runs: PastRuns, origin: datetime) -> Iterator[WorkloadJob]:
    return (job_of(run, number, origin, _POOL) for run, number in runs.numbered())


def job_of(run: PastRun, number: int, origin: datetime, pool: PoolSettings) -> WorkloadJob:
    """`number` is the run's among those of its job."""
    return WorkloadJob(
        name=run.job_id if number == 1 else f"{run.job_id}-{number}",
        submit_s=int((run.submitted_at - origin).total_seconds()),
        duration_s=run.length_s,
        gpus=run.gpus,
        account=_project(run.account, run.user),
        user=run.user,
        slice_s=_slice_s(run, pool),
        # Slurm lets a job run a little past its limit before it is killed.
        limit_s=run.time_limit_s and min(max(run.time_limit_s, run.length_s), LONGEST_TIME_S),
        saves_is_known=False,
    )


def _project(account: str, user: str) -> str:
    return (account or user).replace("/", "-")  # a slash would make a tree


def _slice_s(run: PastRun, pool: PoolSettings) -> int:
    return max(pool.min_slice_s, min(run.time_limit_s or pool.usual_slice_s, pool.max_slice_s))


def _weights(runs: PastRuns, gpus: int) -> dict[str, float]:
    used: Counter[str] = Counter()
    for names, gpu_seconds in runs.gpu_seconds_by_account().items():
        used[_project(*names)] += gpu_seconds
    total = used.total()
    # In hundredths of a GPU, and never 0.
    return {account: max(1, 100 * gpus * used[account] // total) / 100 for account in sorted(used)}
