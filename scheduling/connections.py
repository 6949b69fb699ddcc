"""From a stored cluster to the backend that drives it."""

from django.conf import settings

from .backends.local import LocalBackend
from .backends.protocol import Backend
from .models import Cluster


def is_isolated() -> bool:
    return settings.JOB_MODE == "isolated"


def backend_of(cluster: Cluster) -> Backend:
    return LocalBackend(state_dir=settings.DATA_DIR / "local", isolated=is_isolated(), **cluster.options)
