"""The pages of sweeps."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from gpuportal.core.lib.plurals import counted
from gpuportal.core.web.exports import csv_response
from gpuportal.core.web.pages import (
    PageRequest,
    page_of,
    posted,
    refusal_as_message,
    refusal_on,
    render_form,
    render_live,
)
from scheduling.code_versions.runs import ids_with_changed_code
from scheduling.dependencies.progress import parents_of, progress_of
from scheduling.dependencies.refs import Ref
from scheduling.forms.sweeps import LimitForm
from scheduling.live.regions import live
from scheduling.models import Job, Sweep
from scheduling.permissions import may_control, may_read, require_control
from scheduling.pipelines.summary import step_of
from scheduling.selectors.sweep_results import SweepResults, results_of_sweep
from scheduling.services import sweeps

TRIALS_PER_PAGE = 50


def sweep_list(request: PageRequest) -> HttpResponse:
    listed = Sweep.objects.filter(owner=request.user) if "mine" in request.GET else Sweep.objects.all()
    page = page_of(request, listed.only("id").order_by("-id"))
    progress = progress_of([sweep.ref for sweep in page])
    rows = [(progress[sweep.ref].subject, progress[sweep.ref]) for sweep in page]
    return render(request, "scheduling/batches.html", {"title": "Sweeps", "page": page, "rows": rows})


def _shown_of_sweep(pk: int) -> object:
    """In a busy pool the edition changes all the time, and a large sweep's results are slow to read."""
    ref = Ref(pk, is_sweep=True)
    own = [
        (each.in_order, getattr(each.subject, "max_running", None)) for each in progress_of([ref]).values()
    ]
    changed = len(ids_with_changed_code(Job.objects.filter(sweep=pk)))
    return own, changed, [(parent.is_met, parent.progress.in_order) for parent in parents_of([ref])[ref]]


@live(about=_shown_of_sweep)
def sweep_page(request: PageRequest, pk: int) -> HttpResponse:
    sweep = get_object_or_404(Sweep.objects.select_related("owner"), pk=pk)
    first = sweep.jobs.select_related("project", "pool").earliest("id")
    results = results_of_sweep(sweep, with_private=may_read(request.user, first))
    trials = results.ordered_by(request.GET.get("order", ""))
    if status := request.GET.get("status"):
        trials = [trial for trial in trials if trial.status == status]
    context = {
        "sweep": sweep,
        "first": first,
        "progress": progress_of([sweep.ref])[sweep.ref],
        "parents": parents_of([sweep.ref])[sweep.ref],
        "step": step_of(sweep.ref),
        "results": results,
        "page": page_of(request, trials, size=TRIALS_PER_PAGE),
        "may_control": may_control(request.user, first),
    }
    return render_live(request, "scheduling/sweep.html", context)


def export_results(request: PageRequest, pk: int) -> HttpResponseBase:
    sweep = get_object_or_404(Sweep, pk=pk)
    results = results_of_sweep(sweep, with_private=may_read(request.user, sweep.jobs.earliest("id")))
    header = ["job", "name", *results.value_names, "status", "exit_code", "tries", "ran_s", "gpu_seconds"]
    return csv_response(f"sweep-{pk}", [*header, "code_changed", *results.result_names], _rows(results))


def limit(request: PageRequest, pk: int) -> HttpResponse:
    sweep = get_object_or_404(Sweep, pk=pk)
    require_control(request.user, sweep.jobs.earliest("id"))
    form = LimitForm(posted(request), initial={"max_running": sweep.max_running})
    if form.is_valid():
        with refusal_on(form):
            sweeps.limit_sweep(actor=request.user, sweep=sweep, **form.cleaned_data)
            messages.success(request, "Changed.")
            return redirect(sweep)
    return render_form(request, form, title=f"Limit {sweep}", button="Save", back=sweep)


@require_POST
def cancel(request: PageRequest, pk: int) -> HttpResponse:
    sweep = get_object_or_404(Sweep, pk=pk)
    with refusal_as_message(request):
        count = sweeps.cancel_sweep(actor=request.user, sweep=sweep)
        messages.success(request, f"Cancelled {counted(count, 'job')} of {sweep}.")
    return redirect(sweep)


def _rows(results: SweepResults) -> list[list[Any]]:
    return [
        [
            *(trial.id, trial.name, *(trial.values.get(name, "") for name in results.value_names)),
            *(trial.status, trial.exit_code, trial.tries, trial.ran_s, trial.charged, trial.code_changed),
            *(
                "NaN" if (value := trial.results.get(name, "")) is None else value
                for name in results.result_names
            ),
        ]
        for trial in results.trials
    ]
