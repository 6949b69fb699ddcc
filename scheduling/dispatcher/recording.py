"""Storing the planner's decisions. Nothing is asked of a backend until this has been committed."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial

from django.db.models import Exists, OuterRef

from budgets.accounting.funds import load_funds
from budgets.models import Pool
from gpuportal.core.clock import from_seconds
from scheduling.bookings import runs as booked_runs
from scheduling.bookings.placing import store_nodes
from scheduling.bookings.withheld import follow_withheld
from scheduling.cpu_jobs.reading import has_cpu_jobs, part_on
from scheduling.explanations.stored_reasons import stored_figures, stored_reason
from scheduling.jobs.change_protection import protect_until
from scheduling.jobs.lifecycle import change_state, give_notice
from scheduling.jobs.variables import review_variables
from scheduling.models import Gpu, Holding, Job, Plan, Replacement, Reservation, Run
from scheduling.planner.decisions import Decisions, Entry, Preemption, Start
from scheduling.selectors.snapshots import stored_placement

from .error_isolation import back_off, isolating_errors
from .next_run import store_next_run
from .promises import store_reservations
from .settling.funding import start_charging, tell_unfunded


def record(pool: Pool, decisions: Decisions, now: datetime) -> None:
    if decisions.starts:
        _record_starts(pool, decisions.starts, decisions.entries, now)
    if decisions.entries:
        _record_joins(decisions.entries, now)
    if decisions.booked:
        store_nodes(decisions.booked, now)
    if decisions.withheld:
        follow_withheld(decisions.withheld, now)
    if decisions.preemptions:
        _record_preemptions(decisions.preemptions, now)
    if decisions.protected_again:
        _protect_again(decisions.protected_again)
    store_reservations(pool, decisions)
    _store_plan(pool, decisions, now)


def _record_starts(pool: Pool, starts: Sequence[Start], entries: Mapping[int, Entry], now: datetime) -> None:
    jobs = Job.objects.select_related("project", "owner", "pool__settings").in_bulk(
        [start.job for start in starts]
    )
    promises = dict(Reservation.objects.filter(job__in=jobs).values_list("job", "promised_at"))
    free_gpus = _free_gpus({node_id for start in starts for node_id in start.placement})
    funds_by_project = load_funds(pool, now)
    Replacement.objects.filter(job__in=jobs).delete()
    leaves_cpus = has_cpu_jobs(pool)

    for start in starts:
        job = jobs[start.job]
        with isolating_errors(job, "start", instead=partial(back_off, job, now)):
            if review_variables([job]):
                continue
            gpus = [free_gpus[node].pop(0) for node, count in start.placement.items() for _ in range(count)]
            run = _create_run(
                job, start, gpus, now, promised_at=promises.get(job.pk), leaves_cpus=leaves_cpus
            )
            if job.pk in entries:
                booked_runs.start_in(entries[job.pk], run)
            elif run.funded:
                covered_until = now + timedelta(seconds=job.protection.covered_s)
                start_charging(funds_by_project[job.project_id], run, slice_ends_at=covered_until)
            elif job.funded and not job.runs.filter(number=run.number - 1, funded=False).exists():
                text = f"{job.project} has too few free hours in {pool}, so {job} started as spare."
                tell_unfunded(job, text)


def _create_run(
    job: Job,
    start: Start,
    gpus: Sequence[Gpu],
    now: datetime,
    *,
    promised_at: datetime | None,
    leaves_cpus: bool,
) -> Run:
    protection = job.protection
    # An sbatch job has what it asked Slurm for, and names neither only if it takes its nodes whole.
    parts = [
        part_on(node, job.pool.settings, is_wanted=leaves_cpus, is_whole=bool(job.submission_id))
        for node in {gpu.node for gpu in gpus}
    ]
    each = job.amount_per_gpu(parts)
    run = store_next_run(
        job,
        cluster_id=gpus[0].node.cluster_id,
        placement=stored_placement(start.placement),
        cpus_per_gpu=each.cpus,
        memory_mb_per_gpu=each.memory_mb,
        started_at=now,
        slice_ends_at=now + timedelta(seconds=protection.seconds if start.funded else 0),
        protection_s=protection.seconds if protection.is_uninterrupted and job.funded else None,
        funded=start.funded,
        quick=start.quick,
        displaced=sorted(start.displaced),
        promised_at=promised_at,
        start_reason=stored_reason(start.reason),
    )
    Holding.objects.bulk_create(Holding(run=run, gpu=gpu) for gpu in gpus)
    change_state(job, Job.State.RUNNING, at=now, run=run)
    return run


def _free_gpus(node_ids: set[int]) -> dict[int, list[Gpu]]:
    """Return each node's free, healthy GPUs. The planner only counts GPUs, so starts pick from these."""
    held = Holding.objects.filter(gpu=OuterRef("pk"), released=False)
    usable = Gpu.objects.filter(~Exists(held), node__in=node_ids, healthy=True, outside_holder="")
    by_node = defaultdict(list)
    for gpu in usable.select_related("node__cluster").order_by("index"):
        by_node[gpu.node_id].append(gpu)
    return by_node


def _record_joins(entries: Mapping[int, Entry], now: datetime) -> None:
    for run in Run.objects.live().filter(job__in=entries, booking=None).select_related("job").order_by("id"):
        with isolating_errors(run, "find a booking for"):
            booked_runs.join(entries[run.job_id], run, now)


def _record_preemptions(preemptions: Sequence[Preemption], now: datetime) -> None:
    by_job = {preemption.job: preemption for preemption in preemptions}
    for run in Run.objects.live().filter(job__in=by_job).select_related("job"):
        preemption = by_job[run.job_id]
        with isolating_errors(run, "preempt"):
            run.stop_reason = stored_reason(preemption.reason)
            give_notice(run, Run.Stop.PREEMPTION, now=now, kill_at=from_seconds(preemption.kill_at))


def _protect_again(job_ids: Sequence[int]) -> None:
    for run in Run.objects.live().filter(job__in=job_ids).select_related("job"):
        with isolating_errors(run, "protect"):
            until = run.started_at + timedelta(seconds=run.protection_s or 0)
            protect_until(run, until, why="It is funded and at work, and no other job wants its GPUs.")


def _store_plan(pool: Pool, decisions: Decisions, now: datetime) -> None:
    # Most waiting jobs share their reason with others, so each reason is stored once.
    index_of = {reason: index for index, reason in enumerate(dict.fromkeys(decisions.waits.values()))}
    # Without the reasons' figures, which drift from one second to the next.
    gist = [(job_id, reason.why.value, reason.other_job) for job_id, reason in decisions.waits.items()]
    Plan.objects.filter(pool=pool).update(
        made_at=now,
        digest=hashlib.sha256(repr(gist).encode()).hexdigest(),
        queue=[[job_id, index_of[reason]] for job_id, reason in decisions.waits.items()],
        reasons=[stored_reason(reason) for reason in index_of],
        figures=[stored_figures(figures) for figures in decisions.figures.values()],
    )
