"""A partition's last weeks as they were, and replayed under the portal's rules."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from typing import Any

from budgets.models import Account
from budgets.selectors.shares import shares
from gpuportal.core.clock import seconds_between
from gpuportal.core.errors import Refused
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.lib.durations import format_duration
from gpuportal.core.lib.plurals import counted
from metrics.what_if.recent_workload import own_parts, uniform_nodes
from scheduling.intake.rehearsal import Rehearsal
from scheduling.models import Cluster
from scheduling.sacct.runs import PastRuns
from scheduling.sacct.workload import job_of
from scheduling.simulator.figures.arithmetic import percent, percentile
from scheduling.simulator.figures.history import JobHistory, job_histories, thrown_away_s
from scheduling.simulator.futures import with_saves
from scheduling.simulator.replay import GRACE_S, RELOAD_S, replay
from scheduling.simulator.workload import SimulatedRun, Workload

# These bound the memory and the time. What does not fit is cut off the beginning.
MOST_JOBS = 20_000
LONGEST_REPLAY_S = 120
MOST_TRIES = 3
# Each side of the comparison but the real one, with what it takes jobs to do on a notice.
FUTURES = {"nobody_saves": "never", "everybody_saves": "notice"}


class _OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class _Weeks:
    since: datetime
    workload: Workload
    real_runs: Sequence[SimulatedRun]
    assumed: Sequence[str]


def replay_last_weeks(
    cluster: Cluster,
    rehearsal: Rehearsal,
    past: PastRuns,
    since: datetime,
    until: datetime,
    *,
    on_progress: Callable[[float], object],
) -> dict[str, Any]:
    """The field `replay` of a `Readiness`."""
    most_jobs = MOST_JOBS
    for _ in range(MOST_TRIES):
        weeks = _weeks(cluster, rehearsal, past, max(since, past.submission_of_last(most_jobs)), until)
        try:
            sides = {"real": weeks.real_runs} | _futures(cluster, weeks.workload, on_progress)
        except _OutOfTime:
            most_jobs = max(1, min(most_jobs, len(weeks.workload.jobs)) // 5)
            continue
        histories = {name: job_histories(weeks.workload, runs) for name, runs in sides.items()}
        figures = {name: _figures(weeks.workload, each) for name, each in histories.items()}
        figures["real"]["thrown_away_gpu_seconds"] = None  # Slurm does not record it
        return {
            "since": weeks.since.isoformat(),
            "length_s": weeks.workload.until_s,
            "jobs": len(weeks.workload.jobs),
            **figures,
            "projects": _by_project(histories),
            "assumed": weeks.assumed,
        }
    raise Refused("Even a short stretch of this history takes too long to replay.")


def _futures(
    cluster: Cluster, workload: Workload, on_progress: Callable[[float], object]
) -> dict[str, Sequence[SimulatedRun]]:
    def reach(number: int, deadline: float, second: int) -> None:
        if time.monotonic() > deadline:
            raise _OutOfTime
        on_progress((number + second / workload.until_s) / len(FUTURES))

    return {
        name: replay(
            with_saves(workload, saves),
            settings=cluster.pool.settings.for_planner(),
            on_progress=partial(reach, number, time.monotonic() + LONGEST_REPLAY_S),
        )
        for number, (name, saves) in enumerate(FUTURES.items())
    }


def _weeks(
    cluster: Cluster, rehearsal: Rehearsal, past: PastRuns, since: datetime, until: datetime
) -> _Weeks:
    nodes, node_size = uniform_nodes(cluster.nodes.all())
    settings, project_of = cluster.pool.settings, cache(rehearsal.project_of)
    by_account = {each.engine_account: each for each in Account.objects.filter(is_project=True)}
    real_runs: list[SimulatedRun] = []
    left_out = 0
    for run, number in past.numbered():
        if run.ended_at <= since or run.started_at >= until:
            continue
        if run.gpus > nodes * node_size or len(real_runs) >= 2 * MOST_JOBS:
            left_out += 1
            continue
        start_s, end_s = (
            max(0, seconds_between(since, min(at, until))) for at in (run.started_at, run.ended_at)
        )
        job = job_of(run, number, since, settings)
        project = project_of(run.user, run.account) or (run.account and by_account.get(run.account))
        account = project.path if project else f"{job.account} (no project)"
        job = replace(job, submit_s=max(0, job.submit_s), duration_s=max(1, end_s - start_s), account=account)
        real_runs.append(SimulatedRun(job, start_s, end_s, {}, "preempted" if run.was_preempted else "done"))

    jobs, weights = [run.job for run in real_runs], _granted_weights(cluster, until)
    if weights:
        jobs = [job if weights.get(job.account) else replace(job, slice_s=0) for job in jobs]
        budgets = "Projects keep today's weights and never run out. The jobs of those with none are spare."
    else:
        weights = _weights_by_use(real_runs, nodes * node_size)
        budgets = "No project has hours in this pool yet, so each one's weight is its part of what was used."
    assumed = [
        budgets,
        "People submit the same jobs at the same times, and each needs as long as it really ran. "
        "A requeued job counts once for each run. Jobs that never started are left out.",
        "Nothing is refused: the jobs that would be are replayed like the others.",
        f"The partition is {counted(nodes, 'node')} of {format_gpus(node_size)}, which never fail or drain. "
        "Only GPUs count, and not CPUs, memory, features, Slurm's limits or other partitions' jobs. "
        "This favours the replay.",
        "A wait lasts from when Slurm found the job eligible until it first starts, or the replay ends.",
        "If nobody saves, a funded job is protected to its time limit, and a preempted one starts over.",
        f"If everybody saves, a job's slice is its time limit, "
        f"up to {format_duration(settings.max_slice_s)}. "
        f"A preemption costs it {format_duration(GRACE_S + RELOAD_S)}.",
        *([f"Left out as too large, or too many: {counted(left_out, 'job')}."] if left_out else []),
    ]
    workload = Workload(jobs, weights, nodes, node_size, max(1, seconds_between(since, until)))
    return _Weeks(since, workload, real_runs, assumed)


def _granted_weights(cluster: Cluster, now: datetime) -> dict[str, float]:
    share_of = shares(cluster.pool, now, cluster.pool.settings.standing_window_s)
    funded = [each for each in Account.objects.exclude(parent=None) if share_of[each.pk].weight]
    if not any(account.is_project for account in funded):
        return {}
    return own_parts({account.path: share_of[account.pk].weight for account in funded})


def _weights_by_use(runs: Sequence[SimulatedRun], gpus: int) -> dict[str, float]:
    used: Counter[str] = Counter()
    for run in runs:
        used[run.job.account] += run.job.gpus * run.job.duration_s
    total = used.total()
    return {account: gpus * part / total for account, part in used.items()}


def _gpu_seconds(histories: Sequence[JobHistory]) -> int:
    return sum(run.job.gpus * (run.end_s - run.start_s) for each in histories for run in each.runs)


def _figures(workload: Workload, histories: Sequence[JobHistory]) -> dict[str, Any]:
    waits, held = [each.first_wait_s for each in histories], _gpu_seconds(histories)
    return {
        "wait_p50_s": percentile(waits, 50),
        "wait_p90_s": percentile(waits, 90),
        "wait_max_s": max(waits, default=None),
        "not_started": sum(not each.runs for each in histories),
        "gpu_seconds": held,
        "occupancy_pct": percent(held, workload.nodes * workload.gpus_per_node * workload.until_s),
        "preemptions": sum(run.outcome == "preempted" for each in histories for run in each.runs),
        "thrown_away_gpu_seconds": sum(
            run.job.gpus * thrown_away_s(run, each) for each in histories for run in each.runs
        ),
    }


def _by_project(sides: Mapping[str, Sequence[JobHistory]]) -> list[dict[str, Any]]:
    projects: dict[str, dict[str, Any]] = defaultdict(dict)
    for side, histories in sides.items():
        by_project = defaultdict(list)
        for each in histories:
            by_project[each.job.account].append(each)
        for name, own in by_project.items():
            mean_wait_s = sum(each.first_wait_s for each in own) // len(own)
            figures = {"gpu_seconds": _gpu_seconds(own), "mean_wait_s": mean_wait_s}
            projects[name] |= {"name": name, "jobs": len(own), side: figures}
    return sorted(projects.values(), key=lambda project: -project["real"]["gpu_seconds"])
