"""Storing the planner's decisions. Nothing is asked of a backend until this has been committed."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

from django.db.models import Exists, OuterRef

from budgets.models import Pool
from budgets.purses import load_purses
from gpuportal.core.clock import from_seconds
from scheduling.models import Gpu, Holding, Job, Plan, Replacement, Reservation, Run
from scheduling.planner import needs_per_gpu
from scheduling.planner.decisions import Decisions, Preemption, Start
from scheduling.reasons import stored_figures, stored_reason
from scheduling.snapshots import planned_job, planned_node, stored_placement

from .containing import back_off, contained
from .funding import start_charging, tell_unfunded
from .promises import store_reservations


def record(pool: Pool, decisions: Decisions, now: datetime) -> None:
    if decisions.starts:
        _record_starts(pool, decisions.starts, now)
    if decisions.preemptions:
        _record_preemptions(decisions.preemptions, now)
    store_reservations(pool, decisions)
    _store_plan(pool, decisions, now)


def _record_starts(pool: Pool, starts: Sequence[Start], now: datetime) -> None:
    jobs = Job.objects.select_related("project", "owner").in_bulk([start.job for start in starts])
    promises = dict(Reservation.objects.filter(job__in=jobs).values_list("job", "promised_at"))
    free_gpus = _free_gpus({node_id for start in starts for node_id in start.placement})
    purses = load_purses(pool, now)
    Replacement.objects.filter(job__in=jobs).delete()

    for start in starts:
        job = jobs[start.job]
        with contained(job, "start", instead=partial(back_off, job, now)):
            gpus = [free_gpus[node].pop(0) for node, count in start.placement.items() for _ in range(count)]
            run = _create_run(job, start, gpus, now, promised_at=promises.get(job.pk))
            if run.funded:
                start_charging(purses[job.project_id], run, slice_ends_at=run.slice_ends_at)
            elif job.funded and not job.runs.filter(number=run.number - 1, funded=False).exists():
                text = f"{job.project} has too few free hours in {pool}, so {job} started as spare."
                tell_unfunded(job, text)


def _create_run(
    job: Job, start: Start, gpus: Sequence[Gpu], now: datetime, *, promised_at: datetime | None
) -> Run:
    job.state, job.run_count, job.not_before, job.note = Job.State.RUNNING, job.run_count + 1, None, ""
    job.save(update_fields=["state", "run_count", "not_before", "note"])
    needs = [needs_per_gpu(planned_job(job), planned_node(node)) for node in {gpu.node for gpu in gpus}]
    run = Run.objects.create(
        job=job,
        number=job.run_count,
        key=f"{job.key}-{job.run_count}",
        cluster_id=gpus[0].node.cluster_id,
        unix_account=job.owner.unix_account,
        placement=stored_placement(start.placement),
        cpus_per_gpu=min(cpus for cpus, _ in needs),
        memory_mb_per_gpu=min(memory_mb for _, memory_mb in needs),
        started_at=now,
        slice_ends_at=now + timedelta(seconds=job.slice_s if start.funded else 0),
        funded=start.funded,
        quick=start.quick,
        displaced=sorted(start.displaced),
        promised_at=promised_at,
        start_reason=stored_reason(start.reason),
    )
    Holding.objects.bulk_create(Holding(run=run, gpu=gpu) for gpu in gpus)
    return run


def _free_gpus(node_ids: set[int]) -> dict[int, list[Gpu]]:
    """The planner counts GPUs on each node. Which ones they are is settled here."""
    held = Holding.objects.filter(gpu=OuterRef("pk"), released=False)
    usable = Gpu.objects.filter(~Exists(held), node__in=node_ids, healthy=True, outside_holder="")
    by_node = defaultdict(list)
    for gpu in usable.select_related("node__cluster").order_by("index"):
        by_node[gpu.node_id].append(gpu)
    return by_node


def _record_preemptions(preemptions: Sequence[Preemption], now: datetime) -> None:
    by_job = {preemption.job: preemption for preemption in preemptions}
    for run in Run.objects.live().filter(job__in=by_job):
        preemption = by_job[run.job_id]
        with contained(run, "preempt"):
            run.stop_reason = stored_reason(preemption.reason)
            run.give_notice(Run.Stop.PREEMPTION, now=now, kill_at=from_seconds(preemption.kill_at))


def _store_plan(pool: Pool, decisions: Decisions, now: datetime) -> None:
    # Most waiting jobs share their reason with others, so each reason is stored once.
    index_of = {reason: index for index, reason in enumerate(dict.fromkeys(decisions.waits.values()))}
    Plan.objects.filter(pool=pool).update(
        made_at=now,
        queue=[[job_id, index_of[reason]] for job_id, reason in decisions.waits.items()],
        reasons=[stored_reason(reason) for reason in index_of],
        figures=[stored_figures(figures) for figures in decisions.figures.values()],
    )
