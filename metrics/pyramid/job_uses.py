"""What each job held in a report's period, and did with it. Unlike the rest of a report, this reads runs."""

import heapq
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from django.db.models import F, OuterRef, Q, QuerySet, Subquery, Sum, Value
from django.db.models.functions import Coalesce, Greatest, Least

from gpuportal.core.database import Seconds
from gpuportal.core.web.exports import batches
from metrics.models import RunActivity
from scheduling.models import Job, OutsideRun, Run
from scheduling.selectors.snapshots import UNPLANNED_FIELDS

from .holdings import held_by_runs, held_outside, outside_runs_during, runs_during
from .report import Report
from .spans import Window, area

# A period can have a million jobs. A page lists this many of the idlest, and as many of those that held most.
MOST_JOBS = 250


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


def notable_jobs(report: Report) -> list[JobUse]:
    """The idlest, and those that held most. The idlest first."""
    window, own, outside = Window.of(report.period), _own_runs(report), _outside_runs(report)
    job_ids = _idlest(window, "run__job", Q(run__in=own)) | _largest(window, own, "job", "job__gpus")
    outside_ids = _idlest(window, "outside_run", Q(outside_run__in=outside))
    outside_ids |= _largest(window, outside, "id", "gpus")
    uses = [*_of_jobs(report, window, job_ids), *_of_outside_work(report, window, outside_ids)]
    return sorted(uses, key=_idlest_first)


def all_jobs(report: Report) -> Iterator[JobUse]:
    """The idlest first. The database puts them in order, so only a batch is in memory at a time."""
    window = Window.of(report.period)
    job_ids = _ranked(window, _own_runs(report), "job", "job__gpus", "run")
    outside_ids = _ranked(window, _outside_runs(report), "id", "gpus", "outside_run")
    return heapq.merge(
        (use for ids in batches(job_ids) for use in _of_jobs(report, window, ids)),
        (use for ids in batches(outside_ids) for use in _of_outside_work(report, window, ids)),
        key=_idlest_first,
    )


def _idlest_first(use: JobUse) -> tuple[int, int, int]:
    return -use.idle, -use.unknown, -use.held


def _own_runs(report: Report) -> QuerySet[Run]:
    runs = runs_during(report.pool, report.period)
    return runs.filter(job__project__lineage__startswith=report.account.lineage) if report.account else runs


def _outside_runs(report: Report) -> QuerySet[OutsideRun]:
    runs = outside_runs_during(report.pool, report.period)
    if not report.account:
        return runs
    owners_by_account = defaultdict(list)
    for owner, account in map(json.loads, report.outside_keys):
        owners_by_account[account].append(owner)
    theirs = [Q(account=account, owner__in=owners) for account, owners in owners_by_account.items()]
    return runs.filter(Q(Q(pk__in=[]), *theirs, _connector=Q.OR))


def _of_jobs(report: Report, window: Window, ids: Collection[int]) -> list[JobUse]:
    counts: dict[int | None, Counter[str]] = defaultdict(Counter)
    for run in held_by_runs(runs_during(report.pool, report.period).filter(job__in=ids), window).values():
        counts[run.job_id].update(held=area(run.span), busy=run.busy, idle=run.idle)
    jobs = Job.objects.filter(pk__in=counts).select_related("owner", "project").defer(*UNPLANNED_FIELDS)
    uses = (
        JobUse(str(job), str(job.owner), str(job.project), job.gpus, job=job, **counts[job.pk])
        for job in jobs.order_by("id")
    )
    return sorted((use for use in uses if use.held), key=_idlest_first)


def _of_outside_work(report: Report, window: Window, ids: Collection[int]) -> list[JobUse]:
    runs = OutsideRun.objects.filter(pk__in=ids)
    held = held_outside(report.pool, runs, window)
    uses = (
        JobUse(run.name, run.owner, run.account, run.gpus, area(use.span), use.busy, use.idle)
        for run in runs.order_by("id")
        if (use := held.get(run.pk))
    )
    return sorted((use for use in uses if use.held), key=_idlest_first)


def _ranked(
    window: Window, runs: QuerySet[Run] | QuerySet[OutsideRun], key: str, gpus: str, holder: str
) -> Iterator[int]:
    activity = _activity(window).filter(**{holder: OuterRef("pk")}).values(holder)
    busy, idle = (
        Sum(Subquery(activity.annotate(total=Sum(field)).values("total")), default=0)
        for field in ("busy_gpu_seconds", "idle_gpu_seconds")
    )
    ranked = runs.values_list(key).annotate(held=_held(window, gpus), busy=busy, idle=idle)
    return (row[0] for row in ranked.order_by("-idle", F("busy") - F("held"), "-held", key).iterator())


def _idlest(window: Window, key: str, which: Q) -> set[int]:
    activity = _activity(window).filter(which, idle_gpu_seconds__gt=0)
    ranked = activity.values_list(key).annotate(idle=Sum("idle_gpu_seconds")).order_by("-idle", key)
    return {row[0] for row in ranked[:MOST_JOBS]}


def _largest(window: Window, runs: QuerySet[Run] | QuerySet[OutsideRun], key: str, gpus: str) -> set[int]:
    ranked = runs.values_list(key).annotate(held=_held(window, gpus)).order_by("-held", key)
    return {row[0] for row in ranked[:MOST_JOBS]}


def _activity(window: Window) -> QuerySet[RunActivity]:
    return RunActivity.objects.filter(day__range=(window.period.first_day, window.period.last_day))


def _held(window: Window, gpus: str) -> Sum:
    start = Greatest(Seconds("started_at"), Value(window.start))
    end = Least(Coalesce(Seconds("ended_at"), Value(window.end)), Value(window.end))
    return Sum(F(gpus) * (end - start), output_field=Seconds.output_field)
