"""Two weeks of the made-up lab's past: random jobs, scheduled by the simulator, stored as if they had run."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from django.utils import timezone

from budgets import ledger
from budgets.models import Account, Allocation, FundedInterval, LedgerEntry, Pool
from gpuportal.core import clock
from gpuportal.core.clock import DAY, HOUR
from gpuportal.core.models import User
from metrics.models import Activity, RunActivity
from scheduling.holders import nodes_of
from scheduling.models import Job, Run
from scheduling.simulator.replay import replay
from scheduling.simulator.workload import SimulatedRun, Workload, WorkloadJob

from . import cast
from .seating import seat_past_runs

LENGTH_S = 14 * DAY
MEAN_DURATION_S = 5 * HOUR
SPARE_SHARE = 0.12
GRACE_S = 60
NOTE = "Made up: the simulator scheduled this job, and it never ran."


def store_history(pool: Pool, began_at: datetime) -> None:
    chance = random.Random(1)
    jobs = sorted(
        (job for project in cast.PROJECTS for job in _jobs_of(project, chance)), key=lambda j: j.submit_s
    )
    weights = {project.path: project.weight for project in cast.PROJECTS}
    runs_by_job: dict[WorkloadJob, list[SimulatedRun]] = defaultdict(list)
    for run in replay(Workload(jobs, weights, cast.NODES, cast.GPUS_PER_NODE, LENGTH_S)):
        runs_by_job[run.job].append(run)

    past = _Past(pool, began_at)
    for job in jobs:
        if job in runs_by_job:
            past.store(job, sorted(runs_by_job[job], key=lambda run: run.start_s))
    seat_past_runs(pool)
    ledger.post(sorted(past.charges, key=lambda charge: charge.at))


def _jobs_of(project: cast.Project, chance: random.Random) -> Iterator[WorkloadJob]:
    mean_gpu_seconds = MEAN_DURATION_S * sum(project.sizes) / len(project.sizes)
    mean_gap_s = mean_gpu_seconds / (project.weight * project.appetite)
    submit_s, number = 0, 0
    while submit_s < LENGTH_S:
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


class _Past:
    def __init__(self, pool: Pool, began_at: datetime) -> None:
        self.pool, self.began_at = pool, began_at
        self.nodes = list(nodes_of(pool))
        self.people = User.objects.in_bulk(field_name="username")
        self.projects = {account.path: account for account in Account.objects.all()}
        self.allocations = {allocation.account_id: allocation for allocation in Allocation.objects.all()}
        self.charges: list[LedgerEntry] = []

    def store(self, made_up: WorkloadJob, runs: Sequence[SimulatedRun]) -> None:
        job = Job.objects.create(
            name=made_up.name,
            owner=self.people[made_up.user],
            project=self.projects[made_up.account],
            pool=self.pool,
            built_in="pretrain",
            gpus=made_up.gpus,
            slice_s=made_up.slice_s or HOUR,
            grace_s=GRACE_S,
            funded=bool(made_up.slice_s),
            # The replay stops in the middle of some jobs.
            state=Job.State.CANCELLED if runs[-1].outcome == "preempted" else Job.State.FINISHED,
            submitted_at=self._at(made_up.submit_s),
            ended_at=self._at(runs[-1].end_s),
            note=NOTE,
            run_count=len(runs),
            ran_s=sum(run.end_s - run.start_s for run in runs),
        )
        for number, simulated in enumerate(runs, start=1):
            run = self._store_run(job, number, simulated)
            RunActivity.objects.bulk_create(_made_up_activity(run, self._at(simulated.end_s)))
            if run.funded:
                self._charge(run, self._at(simulated.end_s))

    def _store_run(self, job: Job, number: int, simulated: SimulatedRun) -> Run:
        return Run.objects.create(
            job=job,
            number=number,
            key=f"{job.key}-{number}",
            cluster=self.nodes[0].cluster,
            placement=[[self.nodes[index].pk, gpus] for index, gpus in simulated.placement.items()],
            started_at=self._at(simulated.start_s),
            slice_ends_at=self._at(simulated.start_s + simulated.job.slice_s),
            funded=job.funded,
            launched=True,
            ended_at=self._at(simulated.end_s),
            outcome=Run.Outcome.PREEMPTED if simulated.outcome == "preempted" else Run.Outcome.FINISHED,
        )

    def _charge(self, run: Run, ended_at: datetime) -> None:
        job = run.job
        interval = FundedInterval.objects.create(
            allocation=self.allocations[job.project_id],
            run_id=run.pk,
            user=job.owner,
            lineage=job.project.lineage,
            gpus=job.gpus,
            starts_at=run.started_at,
            ends_at=ended_at,
            slice_ends_at=run.slice_ends_at,
            grace_s=job.grace_s,
        )
        self.charges.append(ledger.charge_for(interval))
        held = interval.cost_until(ended_at)
        idle = round(held * _idle_share(job))
        Activity.objects.create(interval=interval, sampled_gpu_seconds=held, idle_gpu_seconds=idle)

    def _at(self, seconds: int) -> datetime:
        return self.began_at + timedelta(seconds=seconds)
