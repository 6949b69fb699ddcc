"""The Celery app: `celery -A gpuportal.celery worker`."""

import gc
import os

from celery import Celery
from celery.signals import worker_ready

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gpuportal.settings")

app = Celery("gpuportal")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()


@worker_ready.connect
def freeze_what_is_loaded(**_: object) -> None:
    """Modules live for ever, so the garbage collector need not search them again and again."""
    gc.freeze()
