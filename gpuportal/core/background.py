"""Work in the background. A task is asked for by name, so a lower layer need not import a higher one."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from django.db import transaction

from gpuportal.celery import app

Subject = TypeVar("Subject")


def run_after_commit(task_name: str, *arguments: object) -> None:
    """A broker that is down is logged and not raised: the change is stored, and a beat will find it."""
    transaction.on_commit(lambda: app.send_task(task_name, arguments, retry=False), robust=True)


def wake_dispatcher(pool_id: int) -> None:
    run_after_commit("scheduling.dispatch_pool", pool_id)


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
