"""The buttons that submit a job, or a sweep's or pipeline's failed jobs, again."""

from collections.abc import Callable, Sequence

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from gpuportal.core.lib.plurals import counted
from gpuportal.core.web.pages import PageRequest, refusal_as_message, render_form
from scheduling.dependencies.next_tries import retry_warnings
from scheduling.forms.snapshots import NewerSnapshotsForm
from scheduling.models import CodeVersion, Job, Pipeline, Sweep
from scheduling.services import jobs, pipelines, sweeps


@require_POST
def resubmit(request: PageRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk)

    def act(snapshots: Sequence[CodeVersion]) -> Job:
        new = jobs.resubmit_job(actor=request.user, job=job, snapshots=snapshots)
        _tell(request, f"Submitted again, as {new}.", [new], snapshots)
        return new

    return _ask_and_act(request, job, Job.objects.filter(pk=pk), act)


@require_POST
def retry_sweep(request: PageRequest, pk: int, cancelled: bool = False) -> HttpResponse:
    sweep = get_object_or_404(Sweep, pk=pk)

    def act(snapshots: Sequence[CodeVersion]) -> Sweep:
        tries = sweeps.retry_sweep(actor=request.user, sweep=sweep, cancelled=cancelled, snapshots=snapshots)
        _tell(request, _count(tries), tries, snapshots)
        return sweep

    return _ask_and_act(request, sweep, sweeps.jobs_to_retry([sweep.ref], cancelled=cancelled), act)


@require_POST
def retry_pipeline(request: PageRequest, pk: int, cancelled: bool = False) -> HttpResponse:
    pipeline = get_object_or_404(Pipeline, pk=pk)

    def act(snapshots: Sequence[CodeVersion]) -> Pipeline:
        tries = pipelines.retry_pipeline(
            actor=request.user, pipeline=pipeline, cancelled=cancelled, snapshots=snapshots
        )
        _tell(request, _count(tries), tries, snapshots)
        return pipeline

    steps = [step.ref for step in pipeline.steps.all()]
    return _ask_and_act(request, pipeline, sweeps.jobs_to_retry(steps, cancelled=cancelled), act)


def _ask_and_act(
    request: PageRequest,
    subject: Job | Sweep | Pipeline,
    to_retry: QuerySet[Job],
    act: Callable[[Sequence[CodeVersion]], Job | Sweep | Pipeline],
) -> HttpResponse:
    """It asks only if there is a newer snapshot to choose."""
    form = NewerSnapshotsForm(request.POST, request.user, to_retry)
    if not form.is_valid():
        lead = "It has a snapshot, and you have taken a newer one of the same directory."
        return render_form(
            request, form, title=f"Run {subject} again", button="Run again", lead=lead, back=subject
        )
    with refusal_as_message(request):
        subject = act(form.chosen)
    return redirect(subject)


def _count(tries: Sequence[Job]) -> str:
    return f"Submitted {counted(len(tries), 'job')} again." if tries else "No job is left to submit again."


def _tell(request: PageRequest, done: str, tries: Sequence[Job], snapshots: Sequence[CodeVersion]) -> None:
    messages.success(request, done)
    for warning in retry_warnings(tries, have_new_snapshots=bool(snapshots)):
        messages.warning(request, warning)
