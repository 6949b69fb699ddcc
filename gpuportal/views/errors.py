"""The answer to a request that has crashed, in a view or in any middleware. It must not need the database."""

import sys

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from gpuportal.core import disk
from gpuportal.core.api.errors import error_response
from gpuportal.core.api.middleware import CAUSES, is_api_call


def server_error(request: HttpRequest) -> HttpResponse:
    is_disk_full = disk.is_cause_of(sys.exception())
    if is_api_call(request):
        full = f"{disk.IS_FULL}, so nothing can be stored. Tell on-call. Running jobs are not affected."
        return error_response(500, full if is_disk_full else CAUSES[500])
    context = {"is_disk_full": is_disk_full, "time_zone": settings.TIME_ZONE}
    return HttpResponse(render_to_string("500.html", context), status=500)
