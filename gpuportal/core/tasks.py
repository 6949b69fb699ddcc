"""Celery tasks of the core."""

from gpuportal.celery import app

from .delivery import deliver_due


@app.task(name="core.deliver")
def deliver() -> None:
    deliver_due()
