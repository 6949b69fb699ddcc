"""The buttons on a job's page."""

from collections.abc import Callable

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from gpuportal.core.clock import format_moment
from gpuportal.core.errors import require
from gpuportal.core.web.pages import PageRequest, posted, refusal_as_message, refusal_on, render_form
from scheduling.forms.jobs import ChangeJobForm, ExtendForm, VariablesForm
from scheduling.jobs.suggested_extension import suggested_extension
from scheduling.models import Job
from scheduling.permissions import require_control
from scheduling.services import jobs, runs


def _button(service: Callable[..., object], done: str) -> Callable[..., HttpResponse]:
    @require_POST
    def view(request: PageRequest, pk: int) -> HttpResponse:
        job = get_object_or_404(Job, pk=pk)
        with refusal_as_message(request):
            service(actor=request.user, job=job)
            messages.success(request, done)
        return redirect(job)

    return view


hold = _button(jobs.hold_job, "It is on hold, and keeps its place.")
release = _button(jobs.release_job, "It is back in line, at its old place.")
finish = _button(jobs.finish_job, "It is marked as finished.")
cancel = _button(jobs.cancel_job, "Cancelled.")
drill = _button(runs.drill, "It gets its notice now. Its log should show it save, and then resume.")


def change(request: PageRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk)
    require_control(request.user, job)
    initial = {name: getattr(job, name) for name in jobs.CHANGEABLE}
    form = ChangeJobForm(posted(request), initial=initial, has_gpus=job.gpus > 0)
    if form.is_valid():
        with refusal_on(form):
            jobs.change_job(actor=request.user, job=job, **form.cleaned_data)
            messages.success(request, "Changed. It keeps its place.")
            return redirect(job)
    return render_form(
        request, form, title=f"Change {job}", button="Save", lead="It keeps its place.", back=job
    )


def variables(request: PageRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk)
    require(request.user.pk == job.owner_id, "Only its owner can give a job variables.")
    form = VariablesForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            jobs.replace_variables(actor=request.user, job=job, **form.cleaned_data)
            messages.success(request, "It has the new variables, and keeps its place.")
            return redirect(job)
    lead = (
        f"These replace all that it had. To send those of your shell, run “gpuportal set-env {job.pk}” there."
    )
    return render_form(request, form, title=f"The variables of {job}", button="Save", lead=lead, back=job)


def extend(request: PageRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk)
    require_control(request.user, job)
    form = ExtendForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            run = runs.extend_slice(actor=request.user, job=job, **form.cleaned_data)
            messages.success(
                request, f"Its {run.protection_word} now ends at {format_moment(run.slice_ends_at)}."
            )
            return redirect(job)
    lead = ""
    if not form.is_bound and (live := job.runs.live().filter(funded=True, kill_at=None).first()):
        suggestion = suggested_extension(live)
        form.initial["by_s"] = suggestion.by_s
        what = (
            "This is about the most that it can get now." if suggestion.by_s else "It cannot be extended now."
        )
        lead = suggestion.limit and f"{what} {suggestion.limit}"
    word = "protection" if job.protection.is_uninterrupted else "slice"
    return render_form(
        request, form, title=f"Extend the {word} of {job}", button=f"Extend my {word}", lead=lead, back=job
    )
