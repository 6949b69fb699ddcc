"""Celery tasks of the core."""

from django.core.management import call_command

from gpuportal.celery import app

from .api.idempotency import forget_old_calls
from .delivery import deliver_due
from .throttling import forget_old_tries


@app.task(name="core.deliver")
def deliver() -> None:
    deliver_due()


@app.task(name="core.tidy")
def tidy() -> None:
    forget_old_calls()
    forget_old_tries()
    call_command("clearsessions")
