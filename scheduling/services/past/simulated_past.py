"""Stores a simulated schedule as if it had run: its jobs, runs, demand and charges."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from budgets.accounting import ledger
from budgets.models import Allocation, FundedInterval
from gpuportal.core.lib.durations import HOUR
from gpuportal.core.models import User
from scheduling.models import Demand, Job, Node, NodeState, Run
from scheduling.simulator.figures.history import JobHistory, job_histories, protections_s, thrown_away_s
from scheduling.simulator.replay import GRACE_S
from scheduling.simulator.workload import SimulatedRun, Workload

NOTE = "Made up: the simulator scheduled this job, and it never ran."
OUTCOMES = {
    "done": Run.Outcome.FINISHED,
    "preempted": Run.Outcome.PREEMPTED,
    "running": Run.Outcome.CANCELLED,
}
BATCH = 2000


@dataclass(frozen=True)
class SimulatedPast:
    """What a workload's times, nodes, people and projects stand for in the portal."""

    began_at: datetime
    nodes: Sequence[Node]
    people: Mapping[str, User]
    # The allocation that pays, by the path of its account.
    allocations: Mapping[str, Allocation]
    built_in: str = ""

    def store(self, workload: Workload, simulated: Sequence[SimulatedRun]) -> list[Run]:
        """Store the schedule and return its runs. Jobs unfinished when the replay stops are cancelled."""
        histories = job_histories(workload, simulated)
        jobs = Job.objects.bulk_create(map(self._job, histories), BATCH)
        runs = [run for pair in zip(jobs, histories, strict=True) for run in self._runs(*pair)]
        Run.objects.bulk_create(runs, BATCH)
        Demand.objects.bulk_create((self._demand(job) for job in jobs if job.funded), BATCH)
        payers = {allocation.account_id: allocation for allocation in self.allocations.values()}
        intervals = [self._interval(run, payers[run.job.project_id]) for run in runs if run.funded]
        FundedInterval.objects.bulk_create(intervals, BATCH)
        ledger.post(sorted(map(ledger.charge_for, intervals), key=lambda charge: charge.at))
        NodeState.objects.bulk_create(
            NodeState(
                node=node,
                starts_at=self.began_at,
                ends_at=self._at(workload.until_s),
                installed_gpus=workload.gpus_per_node,
            )
            for node in self.nodes
        )
        return runs

    def _job(self, history: JobHistory) -> Job:
        simulated, allocation = history.job, self.allocations[history.job.account]
        return Job(
            name=simulated.name[:100],
            owner=self.people[simulated.user],
            project=allocation.account,
            pool_id=allocation.pool_id,
            built_in=self.built_in,
            gpus=simulated.gpus,
            slice_s=(simulated.slice_s or HOUR) if simulated.saves else None,
            time_limit_s=simulated.allowed_s,
            grace_s=GRACE_S,
            funded=bool(simulated.slice_s),
            priority=simulated.priority,
            state=Job.State.FINISHED if history.is_done else Job.State.CANCELLED,
            submitted_at=self._at(simulated.submit_s),
            ended_at=self._at(history.demand.end_s),
            note=NOTE,
            run_count=len(history.runs),
            ran_s=sum(run.end_s - run.start_s - thrown_away_s(run, history) for run in history.runs),
        )

    def _runs(self, job: Job, history: JobHistory) -> Iterator[Run]:
        for number, (simulated, protected_s) in enumerate(
            zip(history.runs, protections_s(history), strict=True), start=1
        ):
            run = self._run(job, number, simulated, protected_s)
            # The simulator's lost work excludes grace and reloading, so date it back from the run's end.
            if undone_s := thrown_away_s(simulated, history):
                run.saved, run.thrown_away_since = False, self._at(simulated.end_s - undone_s)
            yield run

    def _run(self, job: Job, number: int, simulated: SimulatedRun, protected_s: int) -> Run:
        run = Run(
            job=job,
            number=number,
            key=f"{job.key}-{number}",
            cluster_id=self.nodes[0].cluster_id,
            placement=[[self.nodes[index].pk, gpus] for index, gpus in simulated.placement.items()],
            started_at=self._at(simulated.start_s),
            slice_ends_at=self._at(simulated.start_s + protected_s),
            protection_s=protected_s if simulated.job.is_uninterrupted else None,
            funded=job.funded,
            launched=True,
            ended_at=self._at(simulated.end_s),
            outcome=OUTCOMES[simulated.outcome],
        )
        if simulated.outcome == "preempted":
            run.stop, run.notice_sent, run.kill_at = Run.Stop.PREEMPTION, True, run.ended_at
            run.noticed_at = self._at(max(simulated.start_s, simulated.end_s - GRACE_S))
        return run

    def _demand(self, job: Job) -> Demand:
        return Demand(
            job=job,
            pool_id=job.pool_id,
            lineage=job.project.lineage,
            gpus=job.gpus,
            starts_at=job.submitted_at,
            ends_at=job.ended_at,
        )

    def _interval(self, run: Run, allocation: Allocation) -> FundedInterval:
        return FundedInterval(
            allocation=allocation,
            run_id=run.pk,
            user=run.job.owner,
            lineage=run.job.project.lineage,
            gpus=run.job.gpus,
            starts_at=run.started_at,
            ends_at=run.ended_at,
            slice_ends_at=run.slice_ends_at,
            grace_s=GRACE_S,
        )

    def _at(self, seconds: int) -> datetime:
        return self.began_at + timedelta(seconds=seconds)
