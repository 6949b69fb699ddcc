"""Celery tasks of the core."""

from django.core.management import call_command

from gpuportal.celery import app

from .api.idempotency import forget_old_calls
from .services.delivery import deliver_due
from .services.password_lockout import forget_old_tries
from .services.retention import forget_old_messages


@app.task(name="core.deliver")
def deliver() -> None:
    deliver_due()


@app.task(name="core.tidy")
def tidy() -> None:
    forget_old_calls()
    forget_old_tries()
    forget_old_messages()
    call_command("clearsessions")
