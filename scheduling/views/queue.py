"""Lists of jobs."""

from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render

from budgets.views.choosing import chosen_pool
from gpuportal.core.pages import PageRequest, page_of, render_live
from scheduling.filters import JobFilter
from scheduling.models import Job, Run
from scheduling.snapshots import UNPLANNED_FIELDS
from scheduling.waiting import in_line, waits_of


def listed_jobs() -> QuerySet[Job]:
    return Job.objects.select_related("owner", "project", "pool").defer("command", "environment")


def live_runs_of(jobs: QuerySet[Job]) -> QuerySet[Run]:
    runs = Run.objects.live().filter(job__in=jobs).select_related("job__owner", "job__project", "cluster")
    return runs.defer(*(f"job__{field}" for field in UNPLANNED_FIELDS)).order_by("-job__gpus", "id")


def queue(request: PageRequest) -> HttpResponse:
    pool = chosen_pool(request)
    if pool is None:
        return render(request, "no_pool.html", {"title": "Jobs"})
    jobs = JobFilter(request.GET, Job.objects.filter(pool=pool)).qs

    queued_ids = jobs.filter(state__in=Job.QUEUED).values_list("id", flat=True)
    waiting = page_of(request, in_line(list(queued_ids), pool.pk), parameter="waiting_page")
    waits = waits_of(list(listed_jobs().filter(pk__in=waiting.object_list)))
    context = {
        "pool": pool,
        "running": page_of(request, live_runs_of(jobs), parameter="running_page"),
        "waiting": waiting,
        "waits": [waits[job_id] for job_id in waiting if job_id in waits],
    }
    return render_live(request, "scheduling/queue.html", context)


def ended_jobs(request: PageRequest) -> HttpResponse:
    pool = chosen_pool(request)
    if pool is None:
        return render(request, "no_pool.html", {"title": "Jobs"})
    jobs = JobFilter(request.GET, listed_jobs().filter(pool=pool).exclude(state__in=Job.OPEN)).qs
    return render(
        request, "scheduling/ended.html", {"pool": pool, "page": page_of(request, jobs.order_by("-id"))}
    )
