"""A job's uncommitted changes, as a file."""

from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404

from gpuportal.core.errors import Refused
from gpuportal.core.web.pages import PageRequest
from scheduling.models import Job
from scheduling.services.code_versions import read_diff


def job_diff(request: PageRequest, pk: int) -> HttpResponse:
    try:
        diff = read_diff(actor=request.user, job=get_object_or_404(Job, pk=pk))
    except Refused as refusal:
        raise Http404(str(refusal)) from refusal
    disposition = f'attachment; filename="job-{pk}.diff"'
    return HttpResponse(diff, "text/plain; charset=utf-8", headers={"Content-Disposition": disposition})
