"""Gunicorn's settings."""

import gc
from typing import Any

from django.urls import get_resolver

from gpuportal.server.children import die_with_parent
from gpuportal.server.stale_locks import limit_stale_locks

workers = 2
threads = 4
preload_app = True  # also makes the workers share one count of requests
graceful_timeout = 5
loglevel = "warning"
control_socket_disable = True  # it would be made in the user's home


def when_ready(server: Any) -> None:
    """Load the views once for all workers, and spare the garbage collector what is loaded."""
    get_resolver().check()
    gc.freeze()


def post_fork(server: Any, worker: Any) -> None:
    die_with_parent(server.pid)
    limit_stale_locks()
