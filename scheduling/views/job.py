"""A job's page: where it stands, its runs and its log."""

from dataclasses import replace
from typing import Any

from django.db.models import Max, Q, Subquery
from django.http import Http404, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils.html import escape
from django.utils.safestring import mark_safe

from gpuportal.core.errors import Refused
from gpuportal.core.models import AuditEvent
from gpuportal.core.web.pages import PageRequest, page_of, render_live
from scheduling.connections import backend_of
from scheduling.dependencies.progress import latest_tries, parents_of
from scheduling.dependencies.refs import Ref
from scheduling.explanations.run_history import charge_of_job, foreseen_ends, summarise_runs
from scheduling.explanations.waiting import waits_of
from scheduling.forecasts import estimates
from scheduling.forms.jobs import LogForm
from scheduling.jobs.replacements import why_not_replaceable
from scheduling.jobs.running_out import budget_warning
from scheduling.jobs.timeline import timeline_of
from scheduling.live.edition import edition
from scheduling.live.regions import live
from scheduling.live.stamps import LONGEST_DRIFT_S
from scheduling.models import CodeCheck, Estimate, Job, JobEvent, Run
from scheduling.permissions import may_control, may_enter, may_read, who_may_read
from scheduling.pipelines.summary import step_of
from scheduling.retention.summary import summary_of
from scheduling.run_logs.reading import read_log, whole_log
from scheduling.selectors.engine_ids import engine_id_of
from scheduling.selectors.job_page_fields import other_terms
from scheduling.selectors.results import results_of

from .log_display import as_displayed

TIMELINE_EVENTS = 40
# More than are recorded between two refreshes.
AUDIT_EVENTS_READ = 500
# What a job's page shows of a run, and its timeline does not.
CHANGED_WITHOUT_EVENT = (
    "launched",
    "engine_run",
    "started_at",
    "kill_at",
    "saved",
    "saved_at",
    "parked_since",
)


def _shown_of_job(pk: int) -> object:
    """In a busy pool the edition changes all the time, and a running job's page seldom does."""
    last_event = Subquery(JobEvent.objects.filter(job=pk).order_by("-id").values("id")[:1])
    # Such as a drain, a cut or a new name. Other jobs' events are nearly all of them, and no news here.
    newest_first = AuditEvent.objects.order_by("-id").values("id")
    lately = newest_first.filter(pk__gt=Subquery(newest_first[:1]) - AUDIT_EVENTS_READ)
    others = lately.exclude(Q(subject_type=Job._meta.label_lower) & ~Q(subject_id=pk))
    last_change = Subquery(others[:1])
    last_check = Subquery(CodeCheck.objects.filter(job=pk).order_by("-id").values("id")[:1])
    run = (
        Run.objects.live()
        .filter(job=pk)
        .values_list(last_event, last_change, last_check, *CHANGED_WITHOUT_EVENT)
    )
    return list(run) or (edition(), Estimate.objects.aggregate(Max("answered_at")))


@live(about=_shown_of_job, drift_s=LONGEST_DRIFT_S)
def job_page(request: PageRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(
        Job.objects.select_related(
            "owner", "project", "pool__settings", "cluster", "offer", "sweep", "code_version"
        ),
        pk=pk,
    )
    runs = page_of(
        request,
        (job.runs.select_related("cluster__pool") if job.pool_list_id else job.runs).order_by("-number"),
    )
    live_run, last_run = job.runs.live().first(), job.runs.select_related("cluster").order_by("number").last()
    events = list(job.events.select_related("run", "actor").order_by("-id")[: TIMELINE_EVENTS + 1])
    context = {
        "job": job,
        "may_read": may_read(request.user, job),
        "who_may_read": who_may_read(job),
        "may_control": may_control(request.user, job),
        "may_enter": job.is_session and may_enter(request.user, job),
        "live_run": live_run,
        "engine_id": engine_id_of(job, live_run.engine_run if live_run else ""),
        "is_replaceable": live_run and not why_not_replaceable(live_run),
        "foreseen_ends": foreseen_ends(live_run) if live_run and not live_run.kill_at else [],
        "folder": backend_of(last_run.cluster).folder_of(last_run.ref) if last_run else "",
        "left": summary_of(job),
        "runs": runs,
        "run_summaries": summarise_runs(list(runs)),
        "charge": charge_of_job(job) if job.run_count > 1 else None,
        "timeline": timeline_of(events[:TIMELINE_EVENTS])[::-1],
        "has_earlier_events": len(events) > TIMELINE_EVENTS,
        "step": step_of(job.ref),
        "parents": parents_of([job.ref])[job.ref] if job.after or job.after_any else [],
        "results": results_of([job])[job.pk].items(),
        "latest_try": latest_tries([Ref(job.first_try_or_own_id)]).get() if job.was_retried else None,
    }
    context["other_terms"] = list(other_terms(job, with_private=bool(context["may_read"])))
    if job.is_queued:
        # Each alternative is a simulation of the whole pool, so they are tried only on request.
        context |= _waiting(job, with_alternatives=bool(context["may_control"]) and "sooner" in request.GET)
        context["budget_warning"] = budget_warning(job)
    return render_live(request, "scheduling/job.html", context)


def run_log(request: PageRequest, pk: int, number: int) -> HttpResponseBase:
    run = get_object_or_404(Run.objects.select_related("job", "cluster"), job=pk, number=number)
    if "download" in request.GET:
        return _download(request, run)
    if request.htmx:
        return render(request, "scheduling/_log.html", _log(request, run))
    context = _log(request, run) | {
        "summary": summarise_runs([run])[0],
        "may_read": may_read(request.user, run.job),
    }
    return render(request, "scheduling/log.html", context)


def _waiting(job: Job, *, with_alternatives: bool) -> dict[str, Any]:
    wait = waits_of([job])[job.pk]
    if wait.place is None:
        return {"wait": wait, "waits_by_pool": wait.by_pool}
    # The whole queue is forecast every few seconds. A job that has just arrived need not wait for that.
    by_pool = [
        replace(each, outlook=each.outlook or estimates.estimate(job.as_in(pool))) if each.place else each
        for pool, each in zip(job.pools, wait.by_pool, strict=False)
    ]
    job = job.as_in(wait.pool or job.pool)
    outlook = wait.outlook or estimates.estimate(job)
    tried = estimates.alternatives(job) if with_alternatives else []
    return {
        "wait": wait,
        "waits_by_pool": by_pool,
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
        chunk = as_displayed(read_log(actor=request.user, run=run, rank=rank, start=start))
    except Refused as refusal:
        return context | {"problem": str(refusal)}

    # HTML would read a bare return as a line break.
    text = mark_safe(escape(chunk.text).replace("\r", "&#13;"))
    context |= {"text": text, "end": chunk.end, "skipped": chunk.start > (start or 0)}
    if run.ended_at is None or chunk.end > chunk.start:
        return context | {"more": True}
    # On a job's page, the log goes on with the next run.
    if request.GET.get("follow") and (run.job.is_open or run.job.run_count > run.number):
        return context | {"more": True, "next_run": run.job.runs.filter(number=run.number + 1).first()}
    return context
