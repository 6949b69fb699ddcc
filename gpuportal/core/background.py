"""Work in the background. A task is asked for by name, so a lower layer need not import a higher one."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from django.db import transaction

from gpuportal.celery import app

Subject = TypeVar("Subject")

# A flood of submissions would otherwise bury the dispatcher under one task for each.
SHORTEST_GAP_BETWEEN_WAKES_S = 0.25
# By pool: when the last wake-up that this process sent was or is due. A race costs only one more.
_wake_due_at: dict[int, float] = {}


def run_after_commit(task_name: str, *arguments: object) -> None:
    """A broker that is down is logged and not raised: the change is stored, and a beat will find it."""
    transaction.on_commit(lambda: app.send_task(task_name, arguments, retry=False), robust=True)


def wake_dispatcher(pool_id: int) -> None:
    """At once, unless it was only just woken. Then one later wake-up serves all changes until it is due."""
    transaction.on_commit(lambda: _send_wake_up(pool_id), robust=True)


def _send_wake_up(pool_id: int) -> None:
    now, last_due_at = time.monotonic(), _wake_due_at.get(pool_id, -SHORTEST_GAP_BETWEEN_WAKES_S)
    if last_due_at > now:
        return
    _wake_due_at[pool_id] = due_at = max(now, last_due_at + SHORTEST_GAP_BETWEEN_WAKES_S)
    app.send_task("scheduling.dispatch_pool", [pool_id], countdown=due_at - now, retry=False)


def for_each(subjects: Iterable[Subject], work: Callable[[Subject], object]) -> None:
    """An error over one pool, cluster or run is raised only once the rest have had their turn."""
    errors = []
    for subject in subjects:
        try:
            work(subject)
        except Exception as error:
            error.add_note(f"Over {subject}")
            errors.append(error)
    if errors:
        raise ExceptionGroup("Some of the work failed", errors)
