"""/healthz, for people and programs that watch the portal."""

from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse

from gpuportal.core import clock, disk
from scheduling.monitoring import health


@login_not_required
def healthz(request: HttpRequest) -> JsonResponse:
    try:
        # Just after a restart, the last heartbeat is still fresh and proves nothing.
        problems = health.problems(since=clock.process_started_at())
    except DatabaseError as error:
        problems = [f"{disk.IS_FULL}." if disk.is_cause_of(error) else "The database does not answer."]
    return JsonResponse({"ok": not problems, "problems": problems}, status=503 if problems else 200)
