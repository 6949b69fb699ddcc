"""The part of a session's page that says how to get in, and its kubeconfig."""

from django.http import Http404, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.cache import never_cache

from gpuportal.core.errors import Refused
from gpuportal.core.web.pages import PageRequest
from scheduling.models import Job
from scheduling.services.sessions import issue_kubeconfig, way_in
from scheduling.sessions.launching import EMPTY_S


@never_cache
def job_session(request: PageRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk)
    context: dict[str, object] = {"job": job, "empty_s": EMPTY_S}
    try:
        way = way_in(actor=request.user, job=job)
    except Refused as refusal:
        context["problem"] = str(refusal)
    else:
        prefix = f"KUBECONFIG={_file_name(job)} " if way.entrance.needs_kubeconfig else ""
        context |= {"way": way, "prefix": prefix}
    return render(request, "scheduling/_session.html", context)


@never_cache
def job_kubeconfig(request: PageRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk)
    try:
        kubeconfig = issue_kubeconfig(actor=request.user, job=job)
    except Refused as refusal:
        raise Http404(str(refusal)) from refusal
    disposition = f'attachment; filename="{_file_name(job)}"'
    return JsonResponse(
        kubeconfig, content_type="application/octet-stream", headers={"Content-Disposition": disposition}
    )


def _file_name(job: Job) -> str:
    return f"job-{job.pk}.kubeconfig"
