"""Sharing a cluster with its engine's own scheduling, where only some accounts are governed.

Left alone, either side could starve the other: the engine takes a free GPU before the portal sees it, and
the portal's starts go before the engine's. So while the engine's jobs wait for GPUs, the portal's projects
get their weights and no more. They get them by going first in the engine's line.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import cast

from django.db.models import Q, QuerySet, Sum

from budgets.accounting.funds import load_funds
from budgets.selectors.shares import Share, shares
from scheduling.backends.engine_side import EngineSide, Sharer
from scheduling.backends.protocol import Backend
from scheduling.backends.submissions import Intake, Submission
from scheduling.jobs.ending.endings import end_job
from scheduling.jobs.waiting_for import WaitKind, WaitsFor
from scheduling.models import Cluster, Job, Pause, Run
from scheduling.selectors.snapshots import UNPLANNED_FIELDS

_OWN_KINDS = (WaitKind.OTHER_ACCOUNTS, WaitKind.FIRST_IN_LINE)


def portals_part(cluster: Cluster, intake: Intake, now: datetime) -> Sequence[Submission]:
    """The submissions for the portal to take in, each with the wait that sharing gives it."""
    if not (side := intake.engine_side):
        return intake.submissions
    submissions = [*intake.submissions, *_still_the_portals(cluster, side, now)]
    is_contended = side.wants_gpus and cluster.takes_orders
    turns = _turns(cluster, submissions, side, now) if is_contended else {}
    _keep_back_own_jobs(cluster, turns, is_contended)

    waits = {job.submission_id: kind for job, kind in turns.items()}
    waits |= dict.fromkeys(side.first_in_line, WaitKind.FIRST_IN_LINE)
    # One that has only just arrived gets its turn in the next cycle.
    otherwise = WaitKind.OTHER_ACCOUNTS if is_contended else None
    return [
        replace(each, waits_for=WaitsFor(kind))
        if not each.waits_for and (kind := waits.get(each.id, otherwise))
        else each
        for each in submissions
    ]


def sharing_orders(
    cluster: Cluster, backend: Backend, intake: Intake | None
) -> Iterator[tuple[str, object, Callable[[], object]]]:
    if not (intake and (side := intake.engine_side)):
        return
    sharer = cast(Sharer, backend)
    if side.is_gate_stale:
        yield "set the governed accounts", cluster, sharer.set_gate
    if side.moves:
        yield "sort jobs by account", cluster, partial(sharer.move, side.moves)
    if side.wants_gpus:
        due = cluster.jobs.filter(state=Job.State.WAITING, wait_kind=WaitKind.FIRST_IN_LINE)
        for job_id in due.order_by("id").values_list("submission_id", flat=True):
            if job_id not in side.first_in_line:
                yield "put jobs first in line", job_id, partial(sharer.put_first, job_id)


def _still_the_portals(cluster: Cluster, side: EngineSide, now: datetime) -> Iterator[Submission]:
    """Let go of the waiting jobs of accounts that are no longer governed. Yield those that must stay."""
    if not side.submissions:
        return
    others, leaving = {each.id: each for each in side.submissions}, set(side.leaving)
    known = cluster.jobs.filter(in_engine=True).values_list("submission_id", "id", "state")
    for submission_id, job_id, state in list(known):
        if submission_id in leaving and state in Job.QUEUED:
            job = Job.objects.get(pk=job_id)
            job.in_engine = False
            job.save(update_fields=["in_engine"])
            note = f"Its account is no longer governed. It goes on in {cluster}, as job {submission_id}."
            end_job(job, Job.State.CANCELLED, now, note=note)
        elif submission_id in others:
            yield others[submission_id]


def _own_jobs(cluster: Cluster) -> Q:
    """Those that were submitted to the portal, and can run nowhere else."""
    has_others = cluster.pool.clusters.exclude(pk=cluster.pk).exclude(governed_since=None).exists()
    return Q(in_engine=False) & (Q(cluster=cluster) if has_others else Q(pool=cluster.pool))


def _turns(
    cluster: Cluster, submissions: Sequence[Submission], side: EngineSide, now: datetime
) -> dict[Job, WaitKind | None]:
    """What each job that could start must wait for. None leaves it to the planner."""
    pool = cluster.pool
    ready = {each.id for each in submissions if not each.waits_for}
    waiting = _waiting(cluster).filter(Q(cluster=cluster, in_engine=True) | _own_jobs(cluster))
    jobs = [
        job
        for job in waiting.defer(*UNPLANNED_FIELDS).order_by("-priority", "submitted_at", "id")
        if (job.submission_id in ready if job.in_engine else job.wait_kind in ("", *_OWN_KINDS))
    ]
    runs = Run.objects.live().filter(cluster__pool=pool).values_list("job__project")
    held = Counter(dict(runs.annotate(Sum("job__gpus")).order_by()))
    for job in jobs:  # which also enters each project that only waits
        held[job.project_id] += job.gpus if job.submission_id in side.first_in_line else 0
    share_of, funds_of = shares(pool, now, pool.settings.standing_window_s), load_funds(pool, now)
    # If the portal holds what its projects are due, the planner can settle the rest among them.
    due_from_engine = sum(share_of[project].weight for project in held) - held.total()
    is_paused = Pause.objects.filter(pool=pool).exists()

    turns: dict[Job, WaitKind | None] = dict.fromkeys(jobs, WaitKind.OTHER_ACCOUNTS)
    served = set()
    for job in jobs:
        project, job.pool = job.project_id, pool
        if project in served or not job.funded or job.submission_id in side.first_in_line:
            continue
        if not _is_within(share_of[project], held[project], job.gpus):
            served.add(project)  # or its smaller jobs could keep this one waiting for ever
        elif funds_of[project].free_balance >= job.set_aside:
            held[project] += job.gpus
            is_backing_off = job.not_before and job.not_before > now
            goes_first = job.in_engine and due_from_engine > 0 and not (is_paused or is_backing_off)
            turns[job] = WaitKind.FIRST_IN_LINE if goes_first else None
            due_from_engine -= job.gpus
    return turns


def _is_within(share: Share, held: int, gpus: int) -> bool:
    """A job larger than what is left of the weight gets its turn once the project has saved up for it."""
    return held + gpus <= share.weight or (held < share.weight and share.used <= share.entitled)


def _waiting(cluster: Cluster) -> QuerySet[Job]:
    return Job.objects.filter(pool=cluster.pool, state=Job.State.WAITING)


def _keep_back_own_jobs(cluster: Cluster, turns: dict[Job, WaitKind | None], is_contended: bool) -> None:
    """A job that was submitted to the portal has no submission to carry its wait."""
    kept_back = _waiting(cluster).filter(in_engine=False, wait_kind=WaitKind.OTHER_ACCOUNTS)
    if not is_contended:
        kept_back.filter(wait_subject=cluster.name).update(wait_kind="", wait_subject="")
    for job, kind in turns.items():
        cause = WaitsFor(kind, cluster.name) if kind else None
        if not job.in_engine and job.waits_for != cause:
            job.waits_for = cause
            job.save(update_fields=Job.WAIT_FIELDS)
