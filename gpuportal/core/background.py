"""Asks for a Celery task by name, so that a lower layer can wake a higher one without importing it."""

from django.db import transaction

from gpuportal.celery import app


def run_after_commit(task_name: str, *arguments: object) -> None:
    """A broker that is down is logged and not raised: the change is stored, and a beat will find it."""
    transaction.on_commit(lambda: app.send_task(task_name, arguments, retry=False), robust=True)


def wake_dispatcher(pool_id: int) -> None:
    run_after_commit("scheduling.dispatch_pool", pool_id)
