"""The pages of pipelines, and the button that stops a wait for a parent."""

from typing import cast

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from gpuportal.core.lib.plurals import counted
from gpuportal.core.web.pages import PageRequest, page_of, refusal_as_message, render_live
from scheduling.live.regions import live
from scheduling.models import Job, Pipeline, Sweep
from scheduling.pipelines.graph import graph_of
from scheduling.pipelines.summary import summarise_pipelines
from scheduling.services import dependencies, pipelines


def pipeline_list(request: PageRequest) -> HttpResponse:
    listed = Pipeline.objects.filter(owner=request.user) if "mine" in request.GET else Pipeline.objects.all()
    page = page_of(request, listed.select_related("owner").order_by("-id"))
    rows = [(summary.pipeline, summary.tally) for summary in summarise_pipelines(list(page))]
    return render(request, "scheduling/batches.html", {"title": "Pipelines", "page": page, "rows": rows})


@live()
def pipeline_page(request: PageRequest, pk: int) -> HttpResponse:
    pipeline = get_object_or_404(Pipeline.objects.select_related("owner"), pk=pk)
    summary = summarise_pipelines([pipeline])[0]
    context = {
        "pipeline": pipeline,
        "steps": summary.steps,
        "progress": summary.tally,
        "graph": graph_of(summary),
        "may_control": pipelines.may_control_pipeline(request.user, pipeline),
    }
    return render_live(request, "scheduling/pipeline.html", context)


@require_POST
def cancel(request: PageRequest, pk: int) -> HttpResponse:
    pipeline = get_object_or_404(Pipeline, pk=pk)
    with refusal_as_message(request):
        count = pipelines.cancel_pipeline(actor=request.user, pipeline=pipeline)
        messages.success(request, f"Cancelled {counted(count, 'job')} of {pipeline}.")
    return redirect(pipeline)


@require_POST
def stop_waiting(request: PageRequest, pk: int, model: type[Job] | type[Sweep]) -> HttpResponse:
    child = cast("Job | Sweep", get_object_or_404(model, pk=pk))
    with refusal_as_message(request):
        dependencies.stop_waiting(actor=request.user, child=child, parent=request.POST.get("parent", ""))
        messages.success(request, "It no longer waits for that.")
    return redirect(child)
