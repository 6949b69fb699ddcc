"""The made-up lab's past: random jobs, scheduled by the simulator, stored as if they had run."""

import random
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from django.utils import timezone

from budgets.accounting.timeline import Span, Timeline
from budgets.models import Allocation, FundedInterval, Pool
from gpuportal.core import clock
from gpuportal.core.lib.durations import DAY, HOUR
from gpuportal.core.models import User
from metrics.models import AllocationActivity, RunActivity
from scheduling.models import Job, Node, NodeState, Run
from scheduling.selectors.occupancy import nodes_of
from scheduling.services.past.simulated_past import SimulatedPast
from scheduling.simulator.replay import replay
from scheduling.simulator.workload import SimulatedRun, Workload, WorkloadJob

from . import cast
from .past_gpus import assign_past_gpus
from .samples import store_past_samples

MEAN_DURATION_S = 5 * HOUR
SPARE_SHARE = 0.12


def length_s() -> int:
    """Two weeks, or back to the last days of last month, so that its statements have something on them."""
    return max(14, timezone.localdate().day + 2) * DAY


def store_history(pool: Pool, began_at: datetime) -> None:
    chance = random.Random(1)
    jobs = sorted(
        (job for project in cast.PROJECTS for job in _jobs_of(project, chance)), key=lambda j: j.submit_s
    )
    weights = {project.path: project.weight for project in cast.PROJECTS}
    workload = Workload(jobs, weights, cast.NODES, cast.GPUS_PER_NODE, length_s())
    simulated, nodes = replay(workload), list(nodes_of(pool))

    people = User.objects.in_bulk(field_name="username")
    allocations = {each.account.path: each for each in Allocation.objects.filter(account__is_project=True)}
    _store_activity(
        SimulatedPast(began_at, nodes, people, allocations, "pretrain").store(workload, simulated)
    )
    assign_past_gpus(pool)
    store_past_samples(began_at)
    _store_repair(nodes[-1], simulated, len(nodes) - 1, began_at)


def _jobs_of(project: cast.Project, chance: random.Random) -> Iterator[WorkloadJob]:
    mean_gpu_seconds = MEAN_DURATION_S * sum(project.sizes) / len(project.sizes)
    mean_gap_s = mean_gpu_seconds / (project.weight * project.appetite)
    submit_s, number = 0, 0
    while submit_s < length_s():
        number += 1
        is_spare = chance.random() < SPARE_SHARE
        yield WorkloadJob(
            name=f"{project.path.split('/')[-1]}-{number}",
            submit_s=submit_s,
            duration_s=600 + round(chance.expovariate(1 / MEAN_DURATION_S)),
            gpus=chance.choice(project.sizes),
            account=project.path,
            user=chance.choice(project.members),
            slice_s=0 if is_spare else chance.choice([HOUR, 2 * HOUR, 4 * HOUR]),
        )
        submit_s += round(chance.expovariate(1 / mean_gap_s))


def _idle_share(job: Job) -> float:
    return next(each.idle for each in cast.PROJECTS if each.path == job.project.path)


def _made_up_activity(run: Run, ended_at: datetime) -> Iterator[RunActivity]:
    start = run.started_at
    while start < ended_at:
        day = timezone.localdate(start)
        end = min(ended_at, clock.start_of(day + timedelta(days=1)))
        held = run.job.gpus * clock.seconds_between(start, end)
        idle = round(held * _idle_share(run.job))
        yield RunActivity(run=run, day=day, busy_gpu_seconds=held - idle, idle_gpu_seconds=idle)
        start = end


def _store_activity(runs: Sequence[Run]) -> None:
    RunActivity.objects.bulk_create(
        activity for run in runs if run.ended_at for activity in _made_up_activity(run, run.ended_at)
    )
    jobs = {run.pk: run.job for run in runs}
    for interval in FundedInterval.objects.filter(run_id__in=jobs):
        held = interval.cost_until(interval.ends_at or interval.starts_at)
        activity, _ = AllocationActivity.objects.get_or_create(
            allocation_id=interval.allocation_id, lineage=interval.lineage
        )
        activity.sampled_gpu_seconds += held
        activity.idle_gpu_seconds += round(held * _idle_share(jobs[interval.run_id or 0]))
        activity.save()


def _store_repair(node: Node, runs: Sequence[SimulatedRun], index: int, began_at: datetime) -> None:
    """The simulator breaks nothing, so the GPUs that stood empty longest are said to have been faulty."""
    held = Timeline(
        Span(run.start_s, run.end_s, run.placement[index]) for run in runs if index in run.placement
    )
    gaps = [
        step
        for step in held.steps(length_s() - 6 * DAY, length_s() - HOUR)
        if step.level < cast.GPUS_PER_NODE
    ]
    if not gaps:
        return
    gap = max(gaps, key=lambda step: step.end - step.start)
    starts_at, ends_at = (began_at + timedelta(seconds=seconds) for seconds in (gap.start, gap.end))
    whole = node.states.get()
    node.states.update(ends_at=starts_at)
    node.states.create(
        starts_at=starts_at,
        ends_at=ends_at,
        installed_gpus=cast.GPUS_PER_NODE,
        out_of_service_gpus=cast.GPUS_PER_NODE - int(gap.level),
        cause=NodeState.Cause.FAULTY,
        reason="Made up.",
    )
    node.states.create(starts_at=ends_at, ends_at=whole.ends_at, installed_gpus=cast.GPUS_PER_NODE)
