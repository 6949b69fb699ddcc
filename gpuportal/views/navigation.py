"""What the frame around every page shows.

Values are callables, so a fragment that skips them costs nothing.
"""

from functools import cache
from typing import Any

from django.conf import settings
from django.http import HttpRequest

from budgets import permissions
from budgets.models import Pool
from gpuportal.core.models import User
from gpuportal.manual.help_links import help_url
from scheduling.models import Pause
from scheduling.monitoring import health


def navigation(request: HttpRequest) -> dict[str, Any]:
    frame = {
        "demo": settings.DEMO,
        "time_zone": settings.TIME_ZONE,
        "help_url": help_url(request),
        "all_pools": Pool.objects.all(),
    }
    user = getattr(request, "user", None)
    if not isinstance(user, User):
        return frame
    return frame | {
        "pauses": Pause.objects.select_related("pool", "paused_by"),
        "inbox_size": cache(lambda: len(permissions.inbox_ids(user))),
        "unread": cache(lambda: user.notifications.filter(read_at=None).count()),
        "dispatcher_problems": cache(lambda: health.problems()),
    }
