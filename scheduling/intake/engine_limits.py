"""Keeping jobs from the planner while a limit of their engine's has no room for them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet

from budgets.models import Pool
from gpuportal.core.models import Notification
from gpuportal.core.services.notifications import tell
from scheduling.backends.engine_limits import GPUS, Claim, Limit, Limits, Room
from scheduling.backends.protocol import NodeReport, Observation
from scheduling.backends.submissions import Intake, Submission
from scheduling.jobs.waiting_for import LIMIT_KINDS, WaitKind, WaitsFor
from scheduling.models import Cluster, Job, Plan, Run

_FIELDS = (
    *("pk", "state", "owner_id", "gpus", "funded", "priority", "submission_id", "engine_limit_s"),
    *("owner__unix_account", "project__engine_account", "reservation__pk", "wait_subject"),
    "pool_list",
)


def apply_limits(cluster: Cluster, observation: Observation, now: datetime) -> dict[int, WaitsFor]:
    """Call this between taking in the cluster's submissions and planning.

    Return the waits of the jobs with several pools. Those hold in this pool alone: see `store_kept_back`.
    """
    intake = observation.intake
    jobs = Job.objects.filter(Q(cluster=cluster) | Q(cluster=None), pool=cluster.pool_id)
    kept_back = jobs.filter(wait_kind__in=LIMIT_KINDS, state=Job.State.WAITING)
    before = {
        job_id: WaitsFor(WaitKind(kind), subject)
        for job_id, kind, subject in kept_back.values_list("pk", "wait_kind", "wait_subject")
    }
    after, only_here = {}, {}
    if intake and intake.limits and cluster.is_governed:
        jobs = Job.objects.filter(Job.not_blocked(), Job.naming(cluster.pool_id), state__in=Job.OPEN)
        if cluster.pool.clusters.exclude(governed_since=None).count() > 1:
            jobs = jobs.filter(cluster=cluster)  # the others may yet run elsewhere
        else:
            jobs = jobs.filter(Q(cluster=cluster) | Q(cluster=None) | Q(pool_list__isnull=False))
        is_next = Job.could_start(now) | Q(state=Job.State.WAITING, wait_kind__in=LIMIT_KINDS)
        rows = jobs.filter(
            is_next | Q(pk__in=Run.objects.starting().filter(cluster__pool=cluster.pool_id).values("job"))
        )
        submissions = {each.id: each for each in intake.submissions}
        installed = sum(len(node.gpus) for node in observation.nodes)
        in_turn = _in_turn(rows.values_list(*_FIELDS, named=True))
        after = dict(_without_room(in_turn, submissions, intake.limits, installed))
        only_here = {row.pk: after.pop(row.pk) for row in in_turn if row.pool_list and row.pk in after}

    changed = defaultdict(list)
    for job_id in before.keys() | after.keys():
        if before.get(job_id) != after.get(job_id):
            changed[after.get(job_id)].append(job_id)
    for cause, ids in changed.items():
        kind, subject = (cause.kind, cause.subject) if cause else ("", "")
        Job.objects.filter(pk__in=ids).update(wait_kind=kind, wait_subject=subject)
        if kind == WaitKind.OVER_LIMIT:
            _tell_owners(Job.objects.filter(pk__in=ids).select_related("owner").order_by("-pk"))
    return only_here


def store_kept_back(pool: Pool, waits: Mapping[int, WaitsFor]) -> None:
    by_cause = defaultdict(list)
    for job_id, cause in waits.items():
        by_cause[cause].append(job_id)
    groups = [[cause.kind, cause.subject, ids] for cause, ids in by_cause.items()]
    Plan.objects.filter(pool=pool).update(kept_back=groups)


def _tell_owners(jobs: Iterable[Job]) -> None:
    for batch, job in {_batch_of(job): job for job in jobs}.items():
        tell(
            [job.owner],
            Notification.Kind.JOB_FAILED,
            f"{job} cannot start until a limit of Slurm's is raised. {job.wait_subject[:200]}. "
            "Ask an administrator to raise it, or cancel the job and ask for less.",
            link=job.get_absolute_url(),
            key=f"over-limit-{batch}",
        )


def _batch_of(job: Job) -> str:
    """The same for all the tasks of an array, or the jobs of a sweep, so that their owner is told once."""
    if job.submission_id:
        return f"{job.cluster_id}-{job.submission_id.partition('_')[0]}-{job.submitted_at:%s}"
    return f"sweep-{job.sweep_id}" if job.sweep_id else f"job-{job.pk}"


def _in_turn(rows: Any) -> list[Any]:
    """Jobs with GPUs or a promise come first. Then people take turns, so that no array hides the rest."""
    asked: Counter[int] = Counter()
    turns = {}
    for row in sorted(rows, key=lambda row: (not row.funded, -row.priority, row.pk)):
        is_waiting = row.state == Job.State.WAITING
        turns[row] = is_waiting, row.reservation__pk is None, not row.funded, asked[row.owner_id], row.pk
        asked[row.owner_id] += row.gpus
    return sorted(turns, key=turns.__getitem__)


def _without_room(
    rows: Sequence[Any], submissions: Mapping[str, Submission], limits: Limits, installed_gpus: int
) -> Iterator[tuple[int, WaitsFor]]:
    """The planner may start all the jobs that it is shown, so they must fit a limit together."""
    room = Room()
    parts_of: dict[Claim, list[tuple[Limit, int]]] = {}
    for row in rows:
        claim = _claim_of(row, submissions.get(row.submission_id))
        if claim not in parts_of:
            parts_of[claim] = _parts(claim, limits, installed_gpus)
        parts = parts_of[claim]
        full = room.lacking_for(parts)
        if full and row.state == Job.State.WAITING:
            too_low = next((limit for limit, part in parts if part > limit.most), None)
            yield (
                row.pk,
                WaitsFor(WaitKind.OVER_LIMIT if too_low else WaitKind.LIMIT, str(too_low or full[0])),
            )
        else:
            room.take(parts)


def parts_of_limits(
    jobs: QuerySet[Job], intake: Intake, nodes: Sequence[NodeReport]
) -> dict[int, list[tuple[Limit, int]]]:
    """By job, the limits on it, each with how much of it the job would take."""
    if not intake.limits:
        return {}
    submissions, installed = {each.id: each for each in intake.submissions}, sum(len(n.gpus) for n in nodes)
    rows: Any = jobs.values_list(*_FIELDS, named=True)
    claims = {row.pk: _claim_of(row, submissions.get(row.submission_id)) for row in rows}
    parts = {claim: _parts(claim, intake.limits, installed) for claim in set(claims.values())}
    return {job_id: parts[claim] for job_id, claim in claims.items()}


def _parts(claim: Claim, limits: Limits, installed_gpus: int) -> list[tuple[Limit, int]]:
    """A limit of the whole cluster's size is full when the cluster is, and a preemption makes room."""
    return [
        (limit, part) for limit, part in limits.on(claim) if limit.unit != GPUS or limit.most < installed_gpus
    ]


def _claim_of(row: Any, submission: Submission | None) -> Claim:
    if submission is None:
        return Claim(row.owner__unix_account, row.project__engine_account, row.gpus)
    # Only an administrator can have changed its time limit, and theirs is exempt.
    minutes = (row.engine_limit_s or 0) // 60 if row.engine_limit_s == submission.time_limit_s else 0
    return Claim(
        submission.unix_account, submission.billed_to, row.gpus, submission.qos, minutes, submission.licences
    )
