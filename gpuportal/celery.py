"""The Celery app: `celery -A gpuportal.celery worker`."""

import gc
import os

from celery import Celery
from celery.signals import worker_init, worker_ready

from gpuportal.server.stale_locks import limit_stale_locks

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gpuportal.settings")

app = Celery("gpuportal", task_cls="gpuportal.server.turns:TakesTurns")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()


@worker_init.connect
def prepare_connections(**_: object) -> None:
    limit_stale_locks()


@worker_ready.connect
def freeze_what_is_loaded(**_: object) -> None:
    """Modules live for ever, so the garbage collector need not search them again and again."""
    gc.freeze()
