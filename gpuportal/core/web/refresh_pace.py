"""Keeps a crowd of open pages from taking the machine: each is told to wait in proportion to what it costs.

static/live.js skips refreshes until the time that the last answer named.
"""

import time
from collections import OrderedDict
from threading import Lock
from typing import Any

from django.http import HttpResponse

from .middleware import View

HEADER = "Refresh-After"
# What drawing one page for each watcher may take in all.
PART_OF_A_CORE = 0.2
# So few are never slowed, whatever their pages cost.
FEW_WATCHERS = 20
LONGEST_WAIT_S = 30
# Long enough for each web process to have met nearly everyone, so that none need ask the others.
WATCHING_S = 4 * LONGEST_WAIT_S


class Watchers:
    """The people who have lately refreshed a page."""

    def __init__(self) -> None:
        self._seen_at: OrderedDict[str, float] = OrderedDict()
        self._lock = Lock()

    def count_with(self, username: str, now: float) -> int:
        with self._lock:
            self._seen_at[username] = now
            self._seen_at.move_to_end(username)
            while next(iter(self._seen_at.values())) < now - WATCHING_S:
                self._seen_at.popitem(last=False)
            return len(self._seen_at)


def wait_s(*, cost_s: float, watchers: int) -> float:
    return min(LONGEST_WAIT_S, cost_s * watchers / PART_OF_A_CORE) if watchers > FEW_WATCHERS else 0


def pace_refreshes(get_response: View) -> View:
    watchers = Watchers()

    def middleware(request: Any) -> HttpResponse:
        began = time.thread_time()
        response = get_response(request)
        if request.htmx and request.method == "GET" and request.user.is_authenticated:
            count = watchers.count_with(request.user.username, time.monotonic())
            if seconds := wait_s(cost_s=time.thread_time() - began, watchers=count):
                response[HEADER] = f"{seconds:.1f}"
        return response

    return middleware
