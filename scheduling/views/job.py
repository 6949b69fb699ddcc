"""A job's page: where it stands, its runs and its log."""

from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, render

from gpuportal.core.errors import Refused
from gpuportal.core.pages import PageRequest, page_of, render_live
from scheduling import estimates
from scheduling.access import may_control, may_read
from scheduling.forms import LogForm
from scheduling.histories import fruitless_runs, stories_of
from scheduling.logs import read_log, without_colours
from scheduling.models import Job, Run
from scheduling.waiting import waits_of


def job_page(request: PageRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job.objects.select_related("owner", "project", "pool"), pk=pk)
    runs = page_of(request, job.runs.order_by("-number"))
    context = {
        "job": job,
        "may_read": may_read(request.user, job),
        "may_control": may_control(request.user, job),
        "live_run": job.runs.live().first(),
        "runs": runs,
        "stories": stories_of(list(runs)),
        "fruitless_runs": fruitless_runs(job),
    }
    if job.is_queued:
        context |= _waiting(job, with_alternatives=bool(context["may_control"]))
    return render_live(request, "scheduling/job.html", context)


def run_log(request: PageRequest, pk: int, number: int) -> HttpResponse:
    run = get_object_or_404(Run.objects.select_related("job", "cluster"), job=pk, number=number)
    context = _log(request, run)
    return render(request, "scheduling/_log.html" if request.htmx else "scheduling/log.html", context)


def _waiting(job: Job, *, with_alternatives: bool) -> dict[str, Any]:
    wait = waits_of([job])[job.pk]
    if wait.place is None:
        return {"wait": wait}
    return {
        "wait": wait,
        # The whole queue is forecast every few seconds. A job that has just arrived need not wait for that.
        "outlook": wait.outlook or estimates.estimate(job),
        "alternatives": estimates.alternatives(job) if with_alternatives else [],
    }


def _log(request: PageRequest, run: Run) -> dict[str, Any]:
    form = LogForm(request.GET)
    if not form.is_valid():
        raise Http404("No such part of the log.")
    rank, start = form.cleaned_data["rank"] or 0, form.cleaned_data["start"]
    context = {"run": run, "job": run.job, "rank": rank, "ranks": range(len(run.placement))}
    try:
        chunk = read_log(actor=request.user, run=run, rank=rank, start=start)
    except Refused as refusal:
        return context | {"problem": str(refusal)}

    context |= {"text": without_colours(chunk.text), "end": chunk.end, "skipped": chunk.start > (start or 0)}
    if run.ended_at is None or chunk.text:
        return context | {"more": True}
    # On a job's page, the log goes on with the next run.
    if request.GET.get("follow") and (run.job.is_open or run.job.run_count > run.number):
        return context | {"more": True, "next_run": run.job.runs.filter(number=run.number + 1).first()}
    return context
