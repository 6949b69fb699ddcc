"""Sharing a cluster with its engine's own scheduling, where only some accounts are governed.

Left alone, either side could starve the other: the engine takes a free GPU before the portal sees it, and
the portal's starts go before the engine's. So while the engine's jobs wait for GPUs, the portal's projects
get their weights and no more. They get them by going first in the engine's line: an sbatch job as itself,
and one that was submitted to the portal as an offer of its next run.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import cast

from django.db.models import Q, QuerySet, Sum

from budgets.accounting.funds import load_funds
from budgets.models import Account
from budgets.selectors.shares import Share, shares
from gpuportal.core.clock import to_seconds
from gpuportal.core.errors import Refused
from scheduling.backends.engine_limits import Room
from scheduling.backends.engine_side import EngineSide, Sharer
from scheduling.backends.protocol import Backend, NodeReport
from scheduling.backends.submissions import Gatekeeper, Intake, Submission
from scheduling.intake.attribution import Directory
from scheduling.intake.engine_limits import parts_of_limits
from scheduling.jobs.ending.endings import end_job
from scheduling.jobs.waiting_for import LIMIT_KINDS, WaitKind, WaitsFor
from scheduling.models import Cluster, Job, Pause, Run
from scheduling.selectors.snapshots import UNPLANNED_FIELDS

from .observing import ClusterReport
from .offers.line import Layouts, keep_line

_SHARING_KINDS = (WaitKind.OTHER_ACCOUNTS, WaitKind.FIRST_IN_LINE)
# The waits of a job submitted to the portal that do not keep it from being given a turn.
_OWN_KINDS = ("", *_SHARING_KINDS, *LIMIT_KINDS)
# How long Slurm takes a job with no time limit to last.
_UNLIMITED_S = 365 * 24 * 3600


def preferred_to(cluster: Cluster, cluster_reports: Sequence[ClusterReport]) -> list[Cluster]:
    """Where a job would wait if it could run both there and here: any cluster with no line, or the oldest."""

    def has_line(report: ClusterReport) -> bool:
        intake = report.observation.intake if report.observation else None
        return bool(intake and intake.engine_side and intake.engine_side.wants_gpus)

    others = [each for each in cluster_reports if each.cluster.is_governed and each.cluster != cluster]
    return [each.cluster for each in others if each.cluster.pk < cluster.pk or not has_line(each)]


def portals_part(
    cluster: Cluster, intake: Intake, nodes: Sequence[NodeReport], preferred: Sequence[Cluster], now: datetime
) -> Sequence[Submission]:
    """The submissions for the portal to take in, each with the wait that sharing gives it."""
    if not (side := intake.engine_side):
        return intake.submissions
    submissions = [*intake.submissions, *_still_the_portals(cluster, side, now)]
    is_contended = side.wants_gpus and cluster.takes_orders
    turns, layouts = {}, Layouts(cluster, now)
    if is_contended:
        intake = replace(intake, submissions=submissions)
        jobs = _in_order(cluster, intake, side, layouts, [Layouts(each, now) for each in preferred])
        turns = _turns(cluster, jobs, intake, nodes, layouts, now)
    _keep_back_own_jobs(cluster, turns)
    own_first = [job for job, kind in turns.items() if kind == WaitKind.FIRST_IN_LINE and not job.in_engine]
    keep_line(cluster, {job.pk: layout for job in own_first if (layout := layouts.of(job))}, now)

    waits = {job.submission_id: kind for job, kind in turns.items()}
    if cluster.takes_orders:
        # The engine may start one that has lost its place until it is held again, so the planner must not.
        waits |= {job_id: waits.get(job_id) or WaitKind.DISPATCHER for job_id in side.first_in_line}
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
    for refit in side.refits:
        yield "change time limits", refit.address, partial(sharer.refit, refit)
    if side.strays:
        yield "withdraw ended jobs", cluster, partial(cast(Gatekeeper, backend).withdraw, side.strays)
    if side.wants_gpus or side.first_in_line:
        yield from _line_orders(cluster, sharer, side)


def _line_orders(
    cluster: Cluster, sharer: Sharer, side: EngineSide
) -> Iterator[tuple[str, object, Callable[[], object]]]:
    """For sbatch jobs. The others have theirs in offers/orders.py."""
    # One that is left to its reservation is meant to be released too.
    kinds = (WaitKind.FIRST_IN_LINE, WaitKind.RESERVATION)
    released = cluster.jobs.filter(in_engine=True, state=Job.State.WAITING, wait_kind__in=kinds).order_by(
        "id"
    )
    waits = dict(released.values_list("submission_id", "wait_kind"))
    for job_id in side.first_in_line:
        if job_id not in waits:
            yield "take jobs out of line", job_id, partial(sharer.take_out_of_line, job_id)
    for job_id, kind in waits.items():
        if kind == WaitKind.FIRST_IN_LINE and job_id not in side.first_in_line:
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


def _in_order(
    cluster: Cluster, intake: Intake, side: EngineSide, here: Layouts, elsewhere: Sequence[Layouts]
) -> list[Job]:
    """The jobs that wait for nothing but this cluster's GPUs."""
    ready = {each.id for each in intake.submissions if not each.waits_for}
    in_line, offered = set(side.first_in_line), set(cluster.offers.values_list("job", flat=True))
    jobs = [
        job
        for job in _waiting(cluster).defer(*UNPLANNED_FIELDS).order_by("-priority", Job.by_place(), "id")
        if (job.submission_id in ready if job.in_engine else job.wait_kind in _OWN_KINDS)
        if job.cluster_id or not elsewhere or (here.of(job) and not any(each.of(job) for each in elsewhere))
    ]
    # Those in line are judged again like the rest, but lose their place to none of them.
    return sorted(jobs, key=lambda job: job.submission_id not in in_line and job.pk not in offered)


def _turns(
    cluster: Cluster,
    jobs: Sequence[Job],
    intake: Intake,
    nodes: Sequence[NodeReport],
    layouts: Layouts,
    now: datetime,
) -> dict[Job, WaitKind | None]:
    """What each job must wait for. None leaves it to the engine's limits and the planner."""
    pool, limit_of = cluster.pool, {each.id: each.time_limit_s for each in intake.submissions}
    probed = set(cluster.offers.filter(is_probe=True).values_list("job", flat=True))
    runs = Run.objects.live().with_gpus().filter(cluster__pool=pool).values_list("job__project")
    held = Counter(dict(runs.annotate(Sum("job__gpus")).order_by()))
    outside = _held_outside(cluster)
    share_of, funds_of = shares(pool, now, pool.settings.standing_window_s), load_funds(pool, now)
    # If the portal holds what its projects are due, the planner can settle the rest among them.
    # It cannot preempt outside work, so that counts against its own project's weight alone.
    left_to_engine = _left_to_engine(cluster)
    projects = {
        *held,
        *(job.project_id for job in jobs if job.in_engine or job.project_id not in left_to_engine),
    }
    due_from_engine = sum(max(0, share_of[each].weight - outside[each]) for each in projects) - held.total()
    held.update(outside)
    is_paused = Pause.objects.filter(pool=pool).exists()
    parts_of = parts_of_limits(_waiting(cluster), intake, nodes)
    room = Room()

    turns: dict[Job, WaitKind | None] = dict.fromkeys(jobs, WaitKind.OTHER_ACCOUNTS)
    served = set()
    for job in jobs:
        project, job.pool = job.project_id, pool
        if project in served or not job.funded or (project in left_to_engine and not job.in_engine):
            continue
        is_within, parts = _is_within(share_of[project], held[project], job.gpus), parts_of.get(job.pk, [])
        length_s = limit_of[job.submission_id] if job.in_engine else job.protection.seconds + job.grace_s
        is_shut_out = _is_reserved_against(job.gpus, length_s, nodes, now) or not (
            job.in_engine or layouts.of(job)
        )
        if is_shut_out or Room().lacking_for(parts):
            # It cannot start, so it uses up no turn. The limits or the planner give the reason.
            turns[job] = None if is_within else WaitKind.OTHER_ACCOUNTS
        elif not is_within:
            served.add(project)  # or its smaller jobs could keep this one waiting for ever
        elif funds_of[project].free_balance >= job.set_aside and not room.lacking_for(parts):
            held[project] += job.gpus
            room.take(parts)
            is_backing_off = job.not_before and job.not_before > now
            goes_first = due_from_engine > 0 and not (is_paused or is_backing_off or job.pk in probed)
            turns[job] = WaitKind.FIRST_IN_LINE if goes_first else None
            due_from_engine -= job.gpus
    return turns


def _left_to_engine(cluster: Cluster) -> set[int]:
    """The projects of the accounts that are not governed. They have their share from the engine already."""
    accounts = cluster.governed_accounts
    others = Account.objects.filter(is_project=True).exclude(engine_account__in=accounts)
    return set(others.values_list("pk", flat=True)) if accounts else set()


def _held_outside(cluster: Cluster) -> Counter[int]:
    """By project, the GPUs of jobs that were running when their account came to be governed."""
    runs = cluster.outside_runs.live().values_list("owner", "account").annotate(Sum("gpus")).order_by()
    accounts = set(cluster.governed_accounts)
    governed = [
        (owner, account.lower(), gpus) for owner, account, gpus in runs if account.lower() in accounts
    ]
    projects = Account.objects.filter(is_project=True, engine_account__in=accounts)
    project_of = dict(projects.values_list("engine_account", "pk"))
    directory = Directory({owner for owner, _, _ in governed})
    held: Counter[int] = Counter()
    for owner, account, gpus in governed:
        with suppress(Refused):
            held[project_of.get(account) or directory.project(directory.person(owner), account).pk] += gpus
    return held


def _is_reserved_against(gpus: int, length_s: int | None, nodes: Sequence[NodeReport], now: datetime) -> bool:
    """Whether its time limit runs into the engine's reservations on so many nodes that too few are left."""
    start = to_seconds(now)
    end = start + (length_s or _UNLIMITED_S)
    clear = [
        node for node in nodes if not any(since < end and start < until for since, until in node.reserved)
    ]
    return sum(len(node.gpus) for node in clear) < gpus


def _is_within(share: Share, held: int, gpus: int) -> bool:
    """A job larger than what is left of the weight gets its turn once the project has saved up for it."""
    return held + gpus <= share.weight or (held < share.weight and share.used <= share.entitled)


def _waiting(cluster: Cluster) -> QuerySet[Job]:
    return Job.objects.filter(
        Q(cluster=cluster) | Q(cluster=None),
        Job.not_blocked(),
        pool=cluster.pool,
        state=Job.State.WAITING,
        gpus__gt=0,
    )


def _keep_back_own_jobs(cluster: Cluster, turns: dict[Job, WaitKind | None]) -> None:
    """A job that was submitted to the portal has no submission to carry its wait."""
    kept_back = _waiting(cluster).filter(
        in_engine=False, wait_kind__in=_SHARING_KINDS, wait_subject=cluster.name
    )
    if freed := set(kept_back.values_list("pk", flat=True)) - {job.pk for job in turns}:
        Job.objects.filter(pk__in=freed).update(wait_kind="", wait_subject="")
    for job, kind in turns.items():
        cause = WaitsFor(kind, cluster.name) if kind else None
        is_left_to_limit = not kind and job.wait_kind in LIMIT_KINDS
        if not (job.in_engine or is_left_to_limit) and job.waits_for != cause:
            job.waits_for = cause
            job.save(update_fields=Job.WAIT_FIELDS)
