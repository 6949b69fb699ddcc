"""Keeping jobs from the planner while a limit of their engine's has no room for them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet

from scheduling.backends.engine_limits import GPUS, Claim, Limit, Limits
from scheduling.backends.protocol import NodeReport, Observation
from scheduling.backends.submissions import Intake, Submission
from scheduling.jobs.waiting_for import WaitKind
from scheduling.models import Cluster, Job

_FIELDS = (
    *("pk", "state", "owner_id", "gpus", "funded", "priority", "submission_id", "engine_limit_s"),
    *("owner__unix_account", "project__engine_account", "reservation__pk", "wait_subject"),
)


def apply_limits(cluster: Cluster, observation: Observation, now: datetime) -> None:
    """Call this between taking in the cluster's submissions and planning."""
    intake = observation.intake
    jobs = Job.objects.filter(Q(cluster=cluster) | Q(cluster=None), pool=cluster.pool_id)
    kept_back = jobs.filter(wait_kind=WaitKind.LIMIT, state=Job.State.WAITING)
    before, after = dict(kept_back.values_list("pk", "wait_subject")), {}
    if intake and intake.limits and cluster.is_governed:
        if cluster.pool.clusters.exclude(governed_since=None).count() > 1:
            jobs = jobs.filter(cluster=cluster)  # the others may yet run elsewhere
        is_next = Job.could_start(now) | Q(state=Job.State.WAITING, wait_kind=WaitKind.LIMIT)
        rows = jobs.filter(is_next | Q(state=Job.State.RUNNING, is_starting=True))
        submissions = {each.id: each for each in intake.submissions}
        installed = sum(len(node.gpus) for node in observation.nodes)
        in_turn = _in_turn(rows.values_list(*_FIELDS, named=True))
        after = dict(_without_room(in_turn, submissions, intake.limits, installed))

    changed = defaultdict(list)
    for job_id in before.keys() | after.keys():
        if before.get(job_id) != after.get(job_id):
            changed[after.get(job_id, "")].append(job_id)
    for subject, ids in changed.items():
        Job.objects.filter(pk__in=ids).update(wait_kind=subject and WaitKind.LIMIT, wait_subject=subject)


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
) -> Iterator[tuple[int, str]]:
    """The planner may start all the jobs that it is shown, so they must fit a limit together."""
    spoken_for: Counter[Limit] = Counter()
    parts_of: dict[Claim, list[tuple[Limit, int]]] = {}
    for row in rows:
        claim = _claim_of(row, submissions.get(row.submission_id))
        if claim not in parts_of:
            parts_of[claim] = _parts(claim, limits, installed_gpus)
        parts = parts_of[claim]
        full = [limit for limit, part in parts if (limit.used or 0) + spoken_for[limit] + part > limit.most]
        if full and row.state == Job.State.WAITING:
            yield row.pk, str(full[0])
        else:
            spoken_for.update({limit: part for limit, part in parts if limit.used is not None})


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
        submission.unix_account, submission.booked_to, row.gpus, submission.qos, minutes, submission.licences
    )
