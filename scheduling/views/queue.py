"""Lists of jobs."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Count, QuerySet
from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.urls import reverse

from budgets.models import Pool
from budgets.views.choosing import chosen_pool
from gpuportal.core.web.pages import PageRequest, page_of, render_live
from scheduling.explanations.waiting import in_queue_order, waits_of
from scheduling.filters import JobFilter
from scheduling.live.regions import live
from scheduling.live.stamps import LONGEST_DRIFT_S
from scheduling.models import Job, OutsideJob, Run
from scheduling.selectors.outside_queue import OutsideJobFilter
from scheduling.selectors.snapshots import UNPLANNED_FIELDS

PAGES = ("page", "waiting_page", "running_page", "outside_page")
# These pick among ended jobs, and would hide every job of the queue.
OF_ENDED = ("state", "ended_from", "ended_to")


@dataclass(frozen=True)
class Elsewhere:
    """Jobs that fit what was asked, in a list that is not the one shown."""

    count: int
    where: str
    url: str


def listed_jobs() -> QuerySet[Job]:
    return Job.objects.select_related("owner", "project", "pool").defer(
        "command", "variable_names", "encrypted_variables", "encrypted_log_masks"
    )


def live_runs_of(jobs: QuerySet[Job]) -> QuerySet[Run]:
    runs = Run.objects.live().filter(job__in=jobs).select_related("job__owner", "job__project", "cluster")
    return runs.defer(*(f"job__{field}" for field in UNPLANNED_FIELDS)).order_by("-job__gpus", "id")


@live(shared=True, drift_s=LONGEST_DRIFT_S)
def queue(request: PageRequest) -> HttpResponse:
    pool = chosen_pool(request)
    if pool is None:
        return render(request, "no_pool.html", {"title": "Jobs"})
    jobs = JobFilter(_without(request.GET, "pool"), Job.objects.filter(Job.naming(pool.pk))).qs

    queued_ids = jobs.filter(state__in=Job.QUEUED).values_list("id", flat=True)
    waiting = page_of(request, in_queue_order(list(queued_ids), pool.pk), parameter="waiting_page")
    waits = waits_of(list(listed_jobs().filter(pk__in=waiting.object_list)))
    clusters = list(pool.clusters.all())
    context: dict[str, Any] = {
        "pool": pool,
        "clusters": clusters,
        "left_to_engine": [cluster for cluster in clusters if cluster.is_left_to_slurm],
        "running": page_of(request, live_runs_of(jobs.filter(pool=pool)), parameter="running_page"),
        "waiting": waiting,
        "waits": [waits[job_id].in_pool(pool) for job_id in waiting if job_id in waits],
        "outside_waiting": page_of(request, _outside_jobs(request.GET, pool), parameter="outside_page"),
    }
    is_search = bool(request.GET.get("search"))
    if is_search or not (context["running"] or waiting):
        context["elsewhere"] = _elsewhere(request.GET, "queue", besides=pool)
    # What is searched for may well have ended meanwhile.
    if is_search:
        context["ended_jobs"] = page_of(request, _last_ended_first(request.GET, pool))
        context["elsewhere"] += _elsewhere(request.GET, "ended-jobs", besides=pool)
    return render_live(request, "scheduling/queue.html", context)


def ended_jobs(request: PageRequest) -> HttpResponse:
    pool = chosen_pool(request)
    if pool is None:
        return render(request, "no_pool.html", {"title": "Jobs"})
    page = page_of(request, _last_ended_first(request.GET, pool))
    elsewhere = []
    if request.GET.get("search"):
        anywhere = _without(request.GET, *OF_ENDED)
        elsewhere += _elsewhere(anywhere, "queue")
        is_narrowed = any(request.GET.get(name) for name in OF_ENDED)
        elsewhere += _elsewhere(anywhere, "ended-jobs", besides=None if is_narrowed else pool)
    elif not page or _without(request.GET, "pool", *PAGES):
        elsewhere += _elsewhere(request.GET, "ended-jobs", besides=pool)
    context = {"pool": pool, "page": page, "form": JobFilter(request.GET).form, "elsewhere": elsewhere}
    return render(request, "scheduling/ended.html", context)


def _outside_jobs(asked: QueryDict, pool: Pool) -> QuerySet[OutsideJob]:
    jobs = OutsideJob.objects.filter(cluster__pool=pool).select_related("cluster")
    is_of_portals_own = any(
        asked.get(name) for name in ("sweep", "pipeline", "project", "submission_id", "engine_id")
    )
    return jobs.none() if is_of_portals_own else OutsideJobFilter(_without(asked, "pool"), jobs).qs


def _last_ended_first(asked: QueryDict, pool: Pool) -> QuerySet[Job]:
    ended = listed_jobs().filter(pool=pool, ended_at__isnull=False)
    return JobFilter(_without(asked, "pool"), ended).qs.order_by("-ended_at", "-id")


def _elsewhere(asked: QueryDict, route: str, *, besides: Pool | None = None) -> list[Elsewhere]:
    asked, is_queue = _without(asked, "pool", *PAGES), route == "queue"
    jobs = Job.objects.filter(state__in=Job.OPEN) if is_queue else Job.objects.filter(ended_at__isnull=False)
    pools = Pool.objects.exclude(pk=besides.pk) if besides else Pool.objects.all()
    counts = JobFilter(asked, jobs.filter(pool__in=pools)).qs.values_list("pool__name").annotate(Count("id"))
    found, ended = [], "failed" if asked.get("state") == "failed" else "ended"
    for name, count in counts.order_by("pool__name"):
        asked["pool"] = name
        where = f"in the queue of {name}" if is_queue else f"that {ended} in {name}"
        found.append(Elsewhere(count, where, f"{reverse(route)}?{asked.urlencode()}"))
    return found


def _without(asked: QueryDict, *names: str) -> QueryDict:
    rest = asked.copy()
    for name in names:
        rest.pop(name, None)
    return rest
