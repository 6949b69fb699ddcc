"""Recording each change in a node's health and in a job's funded demand, for reports on the past."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from django.db.models import Count, Exists, OuterRef, Q, Value
from django.db.models.functions import Greatest

from budgets.models import Pool, Revision
from scheduling.dispatcher.observing import ClusterReport
from scheduling.jobs.waiting_for import BLOCKED_KINDS
from scheduling.models import Demand, Gpu, Job, Maintenance, Node, NodeState
from scheduling.selectors.rows import node_rows

Cause = NodeState.Cause

HEALTH_FIELDS = ("installed_gpus", "out_of_service_gpus", "cause", "reason")


def record_history(
    pool: Pool, cluster_reports: Sequence[ClusterReport], last_cycle_at: datetime, now: datetime
) -> None:
    _record_node_states(pool, cluster_reports, now)
    _record_demand(pool, last_cycle_at, now)


def _record_node_states(pool: Pool, cluster_reports: Sequence[ClusterReport], now: datetime) -> None:
    """Store each change in a node's health. If a cluster does not answer, its last node list stands."""
    listed = {
        cluster_report.cluster.pk: {report.name for report in cluster_report.observation.nodes}
        for cluster_report in cluster_reports
        if cluster_report.observation
    }
    open_states = NodeState.objects.open().filter(node__cluster__pool=pool)
    stored = {state[0]: state[1:] for state in open_states.values_list("node", *HEALTH_FIELDS)}
    # Not `installed_gpus`: a GPU that has fallen out of its node's report is still installed, and faulty.
    gpus = Gpu.objects.filter(node__cluster__pool=pool).values_list("node")
    counted = gpus.annotate(known=Count("id"), faulty=Count("id", filter=Q(healthy=False)))
    counts = {node_id: (known, faulty) for node_id, known, faulty in counted}
    maintenance = dict(Maintenance.objects.at(now).filter(pool=pool).values_list("nodes", "reason"))

    changed = []
    for node in node_rows(pool.pk):
        before = stored.get(node.pk)
        if node.cluster_id in listed:
            is_listed = node.name in listed[node.cluster_id]
        else:
            is_listed = before is None or before[0] > 0
        known, faulty = counts.get(node.pk, (0, 0))
        health = _health(node, known, faulty, maintenance.get(node.pk)) if is_listed else (0, 0, "", "")
        if health != before:
            fields = dict(zip(HEALTH_FIELDS, health, strict=True))
            changed.append(NodeState(node_id=node.pk, starts_at=now, **fields))
    over = NodeState.objects.open().filter(node__in=[state.node_id for state in changed])
    over.update(ends_at=Greatest("starts_at", Value(now)))  # the clock may have been set back
    NodeState.objects.bulk_create(changed)


def _health(node: Node, installed: int, faulty: int, maintenance: str | None) -> tuple[int, int, str, str]:
    """Return the node's GPU count, how many are out of service, the cause, and the stated reason."""
    if maintenance is not None:
        return installed, installed, Cause.MAINTENANCE, maintenance
    reason = node.drain_reason or node.closed_because
    if not node.reachable:
        return installed, installed, Cause.UNREACHABLE, reason
    if node.is_draining:
        return installed, installed, Cause.DRAINED, reason
    out_of_service = installed if node.is_closed_by_fault else faulty
    return installed, out_of_service, Cause.FAULTY if faulty else "", " ".join(node.fault_sentences)


def _record_demand(pool: Pool, last_cycle_at: datetime, now: datetime) -> None:
    """Record funded jobs' demand. Submissions and ends keep the job's times, and other changes use `now`."""
    unblocked = Job.objects.filter(Job.not_blocked(), pool=pool, state__in=Job.OPEN)
    asking = unblocked.filter(Job.could_start(now) | Q(state=Job.State.RUNNING), funded=True)

    # Compare the two lists here, not in SQL. After a quiet spell PostgreSQL's statistics say that both tables
    # are empty, and it would pick a plan that compares every job with every demand.
    unrecorded = set(asking.values_list("id", "project__lineage", "gpus"))
    recorded = Demand.objects.open().filter(Job.in_pool(pool))
    by_end = defaultdict(list)
    for demand_id, job_id, lineage, gpus, starts_at, ended_at in recorded.values_list(
        "id", "job", "lineage", "gpus", "starts_at", "job__ended_at"
    ):
        if (job_id, lineage, gpus) in unrecorded:
            unrecorded.remove((job_id, lineage, gpus))
        else:
            by_end[max(starts_at, ended_at or now)].append(demand_id)
    for ends_at, ids in by_end.items():
        Demand.objects.filter(pk__in=ids).update(ends_at=ends_at)

    begun = asking.filter(pk__in=[job_id for job_id, _, _ in unrecorded])
    own = Demand.objects.filter(job=OuterRef("pk"))
    came_and_went = Job.objects.filter(
        ~Exists(own), pool=pool, funded=True, submitted_at__gte=last_cycle_at, ended_at__isnull=False
    ).exclude(wait_kind__in=BLOCKED_KINDS)
    new = [
        Demand(
            job_id=job_id,
            pool=pool,
            lineage=lineage,
            gpus=gpus,
            starts_at=submitted_at if submitted_at >= last_cycle_at else now,
            ends_at=ended_at,
        )
        for jobs in (begun, came_and_went)
        for job_id, lineage, gpus, submitted_at, ended_at in jobs.values_list(
            "id", "project__lineage", "gpus", "submitted_at", "ended_at"
        )
    ]
    Demand.objects.bulk_create(new)
    Revision.note(pool.pk, min([now, *by_end, *(demand.starts_at for demand in new)]))
