"""A job's page: where it stands, its runs and its log."""

from typing import Any

from django.http import Http404, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404, render

from gpuportal.core.errors import Refused
from gpuportal.core.pages import PageRequest, page_of, render_live
from scheduling import estimates
from scheduling.access import may_control, may_read
from scheduling.connections import backend_of
from scheduling.forms.jobs import LogForm
from scheduling.logs import read_log, whole_log, without_colours
from scheduling.models import Job, Run
from scheduling.replacements import why_not_replaceable
from scheduling.run_stories import foreseen_ends, fruitless_runs, stories_of
from scheduling.waiting import waits_of


def job_page(request: PageRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job.objects.select_related("owner", "project", "pool", "cluster"), pk=pk)
    runs = page_of(request, job.runs.order_by("-number"))
    live_run, last_run = job.runs.live().first(), job.runs.select_related("cluster").order_by("number").last()
    context = {
        "job": job,
        "may_read": may_read(request.user, job),
        "may_control": may_control(request.user, job),
        "live_run": live_run,
        "is_replaceable": live_run and not why_not_replaceable(live_run),
        "foreseen_ends": foreseen_ends(live_run) if live_run and not live_run.kill_at else [],
        "folder": backend_of(last_run.cluster).folder_of(last_run.ref) if last_run else "",
        "runs": runs,
        "stories": stories_of(list(runs)),
        "fruitless_runs": fruitless_runs(job),
    }
    if job.is_queued:
        context |= _waiting(job, with_alternatives=bool(context["may_control"]))
    return render_live(request, "scheduling/job.html", context)


def run_log(request: PageRequest, pk: int, number: int) -> HttpResponseBase:
    run = get_object_or_404(Run.objects.select_related("job", "cluster"), job=pk, number=number)
    if "download" in request.GET:
        return _download(request, run)
    if request.htmx:
        return render(request, "scheduling/_log.html", _log(request, run))
    context = _log(request, run) | {
        "story": stories_of([run])[0],
        "may_read": may_read(request.user, run.job),
    }
    return render(request, "scheduling/log.html", context)


def _waiting(job: Job, *, with_alternatives: bool) -> dict[str, Any]:
    wait = waits_of([job])[job.pk]
    if wait.place is None:
        return {"wait": wait}
    # The whole queue is forecast every few seconds. A job that has just arrived need not wait for that.
    outlook = wait.outlook or estimates.estimate(job)
    tried = estimates.alternatives(job) if with_alternatives else []
    return {
        "wait": wait,
        "outlook": outlook,
        "tried": tried,
        "is_trying": not outlook or any(each.outlook is None for each in tried),
        "sooner": [
            each for each in tried if outlook and each.outlook and each.outlook.is_clearly_before(outlook)
        ],
    }


def _part_of_log(request: PageRequest) -> tuple[int, int | None]:
    form = LogForm(request.GET)
    if not form.is_valid():
        raise Http404("No such part of the log.")
    return form.cleaned_data["rank"] or 0, form.cleaned_data["start"]


def _download(request: PageRequest, run: Run) -> HttpResponseBase:
    rank, _ = _part_of_log(request)
    try:
        pieces = whole_log(actor=request.user, run=run, rank=rank)
    except Refused as refusal:
        raise Http404(str(refusal)) from refusal
    disposition = f'attachment; filename="job-{run.job_id}-run-{run.number}-rank-{rank}.log"'
    return StreamingHttpResponse(
        pieces, "text/plain; charset=utf-8", headers={"Content-Disposition": disposition}
    )


def _log(request: PageRequest, run: Run) -> dict[str, Any]:
    rank, start = _part_of_log(request)
    context = {"run": run, "job": run.job, "rank": rank}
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
