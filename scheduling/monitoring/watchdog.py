"""Tells on-call of a stopped dispatcher or a filling disk.

It is a thread of the worker and not a task, since beat or the broker may be what has failed.
"""

import logging
import threading
import time

from django.db import connections

from gpuportal.core.services import delivery

from . import health

logger = logging.getLogger(__name__)

EVERY_S = 60


def start() -> None:
    threading.Thread(target=_keep_watch, name="watchdog", daemon=True).start()


def look() -> None:
    for step in (health.watch_disk, health.watch_dispatcher, delivery.deliver_due):
        try:
            step()
        except Exception:
            logger.exception("The watchdog failed to %s", step.__name__)


def _keep_watch() -> None:
    while True:
        time.sleep(EVERY_S)
        look()
        connections.close_all()
