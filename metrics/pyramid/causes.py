"""What lies behind a report's levels: which nodes, which accounts and which jobs."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass

from django.db.models import F, Q, QuerySet, Sum, Value
from django.db.models.functions import Coalesce, Greatest, Least

from gpuportal.core.database import Seconds
from metrics.models import RunActivity
from scheduling.models import Job, Node, NodeState, OutsideRun, Run
from scheduling.snapshots import UNPLANNED_FIELDS

from .figures import Delivery, percent
from .holdings import held_by_runs, held_outside, outside_runs_during, runs_during
from .report import Report
from .spans import Window, area

# A period can have a million jobs. This many of the idlest are listed, and as many of those that held most.
MOST_JOBS = 250


@dataclass(frozen=True)
class NodeUse:
    node: Node
    installed: int
    held: int
    # GPU-seconds by the value of a `NodeState.Cause`, with all of them.
    down_by_cause: dict[str, int]

    @property
    def down(self) -> int:
        return sum(self.down_by_cause.values())

    @property
    def empty(self) -> int:
        return max(0, self.installed - self.down - self.held)

    @property
    def occupancy(self) -> float | None:
        return percent(self.held, self.held + self.empty)


@dataclass(frozen=True)
class JobUse:
    name: str
    owner: str
    account: str
    gpus: int
    held: int
    busy: int
    idle: int
    # None for outside work.
    job: Job | None = None

    @property
    def unknown(self) -> int:
        return self.held - self.busy - self.idle


def node_uses(report: Report) -> list[NodeUse]:
    nodes = Node.objects.filter(cluster__pool=report.pool).only("name", "cluster").prefetch_related("cluster")
    return [
        NodeUse(
            node,
            counts["installed"],
            counts["held"],
            {cause: counts[cause] for cause in NodeState.Cause.values},
        )
        for node in nodes.order_by("id")
        if any((counts := report.sums[f"node:{node.pk}"]).values())
    ]


def nodes_down(report: Report) -> list[NodeUse]:
    return sorted((use for use in node_uses(report) if use.down), key=lambda use: -use.down)


def nodes_empty(report: Report) -> list[NodeUse]:
    return sorted((use for use in node_uses(report) if use.empty), key=lambda use: -use.empty)


def outages(report: Report) -> QuerySet[NodeState]:
    """The latest first."""
    states = NodeState.objects.during(report.period.starts_at, report.period.ends_at)
    out_of_service = states.filter(node__cluster__pool=report.pool, out_of_service_gpus__gt=0)
    return out_of_service.select_related("node").order_by("-starts_at", "id")


def deliveries(report: Report) -> list[Delivery]:
    """Those that lack most come first."""
    return sorted(report.figures.deliveries, key=lambda delivery: -delivery.short)


def job_uses(report: Report) -> list[JobUse]:
    """The idlest first. Unlike the rest of a report, this reads the period's runs."""
    window = Window.of(report.period)
    uses = [*_own_jobs(report, window), *_outside_work(report, window)]
    return sorted((use for use in uses if use.held), key=lambda use: (-use.idle, -use.unknown, -use.held))


def _own_jobs(report: Report, window: Window) -> list[JobUse]:
    runs = runs_during(report.pool, report.period)
    if report.account:
        runs = runs.filter(job__project__lineage__startswith=report.account.lineage)
    job_ids = _idlest(window, "run__job", Q(run__in=runs)) | _largest(window, runs, "job", "job__gpus")
    counts: dict[int | None, Counter[str]] = defaultdict(Counter)
    for run in held_by_runs(runs.filter(job__in=job_ids), window).values():
        counts[run.job_id].update(held=area(run.span), busy=run.busy, idle=run.idle)
    jobs = Job.objects.filter(pk__in=counts).select_related("owner", "project").defer(*UNPLANNED_FIELDS)
    return [
        JobUse(str(job), str(job.owner), str(job.project), job.gpus, job=job, **counts[job.pk])
        for job in jobs.order_by("id")
    ]


def _outside_work(report: Report, window: Window) -> list[JobUse]:
    runs = outside_runs_during(report.pool, report.period)
    if report.account:
        owners_by_account = defaultdict(list)
        for owner, account in map(json.loads, report.outside_keys):
            owners_by_account[account].append(owner)
        theirs = [Q(account=account, owner__in=owners) for account, owners in owners_by_account.items()]
        runs = runs.filter(Q(Q(pk__in=[]), *theirs, _connector=Q.OR))
    listed = runs.filter(
        pk__in=_idlest(window, "outside_run", Q(outside_run__in=runs)) | _largest(window, runs, "id", "gpus")
    )
    held = held_outside(report.pool, listed, window)
    return [
        JobUse(run.name, run.owner, run.account, run.gpus, area(use.span), use.busy, use.idle)
        for run in listed.order_by("id")
        if (use := held.get(run.pk))
    ]


def _idlest(window: Window, key: str, which: Q) -> set[int]:
    days = window.period.first_day, window.period.last_day
    activity = RunActivity.objects.filter(which, day__range=days, idle_gpu_seconds__gt=0)
    ranked = activity.values_list(key).annotate(idle=Sum("idle_gpu_seconds")).order_by("-idle", key)
    return {row[0] for row in ranked[:MOST_JOBS]}


def _largest(window: Window, runs: QuerySet[Run] | QuerySet[OutsideRun], key: str, gpus: str) -> set[int]:
    start = Greatest(Seconds("started_at"), Value(window.start))
    end = Least(Coalesce(Seconds("ended_at"), Value(window.end)), Value(window.end))
    held = Sum(F(gpus) * (end - start), output_field=Seconds.output_field)
    return {row[0] for row in runs.values_list(key).annotate(held=held).order_by("-held", key)[:MOST_JOBS]}
