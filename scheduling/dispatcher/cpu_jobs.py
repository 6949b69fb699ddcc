"""Storing the starts, notices and waits of CPU jobs. It comes after the GPU planner's are stored."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from budgets.models import Pool, raise_version
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.clock import from_seconds
from scheduling.cpu_jobs.amounts import Amount
from scheduling.cpu_jobs.planning import WhyStop, WhyWait
from scheduling.cpu_jobs.reading import CpuPool, has_cpu_jobs
from scheduling.jobs.lifecycle import change_state, give_notice, record_event
from scheduling.jobs.variables import review_variables
from scheduling.models import Job, JobEvent, Node, Plan, Run
from scheduling.planner.decisions import Decisions
from scheduling.several_pools.moving import move_to

from .error_isolation import back_off, isolating_errors
from .next_run import store_next_run
from .observing import ClusterReport


def dispatch_cpu_jobs(
    pool: Pool,
    cluster_reports: Sequence[ClusterReport],
    decisions: Decisions,
    now: datetime,
    locked: Collection[int],
) -> Decisions:
    """Return the GPU planner's decisions, with an earlier `wake_at` if CPU jobs need one."""
    if not (cluster_reports and has_cpu_jobs(pool)):
        return decisions
    with isolating_errors(cluster_reports[0].cluster, "plan the jobs without GPUs of"):
        contended = [each.cluster.pk for each in cluster_reports if _has_line(each)]
        plan = CpuPool(pool).plan(now, contended=contended, locked=locked)
        _record_stops(plan.stops, now)
        _record_starts(pool, plan.starts, now)
        _record_waits(pool, plan.waits, locked)
        if plan.wake_at:
            return replace(decisions, wake_at=min(plan.wake_at, decisions.wake_at or plan.wake_at))
    return decisions


def _has_line(report: ClusterReport) -> bool:
    intake = report.observation.intake if report.observation else None
    side = intake.engine_side if intake else None
    return report.has_offers or bool(side and (side.wants_gpus or side.first_in_line))


def _record_stops(stops: Mapping[int, tuple[WhyStop, int]], now: datetime) -> None:
    for run in Run.objects.filter(pk__in=stops).select_related("job"):
        why, kill_at = stops[run.pk][0].value, from_seconds(stops[run.pk][1])
        with isolating_errors(run, "preempt"):
            if run.stop:
                run.kill_at = kill_at
                run.save(update_fields=["kill_at"])
                record_event(run.job, JobEvent.Kind.NOTICE, f"Its grace is cut short. {why}", run=run)
            else:
                run.error = why
                give_notice(run, Run.Stop.PREEMPTION, now=now, kill_at=kill_at, note=why)


def _record_starts(pool: Pool, starts: Mapping[int, tuple[int, Amount]], now: datetime) -> None:
    jobs = Job.objects.select_related("owner", "pool__settings").in_bulk(starts)
    nodes = Node.objects.filter(pk__in=[node_id for node_id, _ in starts.values()])
    cluster_of = dict(nodes.values_list("id", "cluster"))
    for job_id, (node_id, amount) in starts.items():
        job = jobs[job_id]
        with isolating_errors(job, "start", instead=partial(back_off, job, now)):
            if review_variables([job]):
                continue
            move_to(job, pool, cluster_of[node_id], now)
            run = store_next_run(
                job,
                cluster_id=cluster_of[node_id],
                placement=[[node_id, 0]],
                cpus=amount.cpus,
                memory_mb=amount.memory_mb,
                started_at=now,
                slice_ends_at=now,
                funded=False,
            )
            change_state(job, Job.State.RUNNING, at=now, run=run)


def _record_waits(pool: Pool, waits: Mapping[int, WhyWait], locked: Collection[int]) -> None:
    by_reason = defaultdict(list)
    for job_id, why in sorted(waits.items()):
        by_reason[why.name].append(job_id)
    if Plan.objects.values_list("cpu_waits", flat=True).get(pool=pool) != by_reason:
        Plan.objects.filter(pool=pool).update(cpu_waits=by_reason)
        # A job's other pools go by this list: see cpu_jobs/several_pools.py.
        raise_version(*locked)
        for other in set(locked) - {pool.pk}:
            wake_dispatcher(other)
