"""From a stored cluster to the backend that drives it."""

from django.conf import settings

from .backends.kind import Site
from .backends.protocol import Backend
from .models import Cluster


def is_isolated() -> bool:
    return settings.JOB_MODE == "isolated"


def backend_of(cluster: Cluster) -> Backend:
    site = Site(settings.DATA_DIR / cluster.backend, cluster.key, is_isolated())
    return cluster.kind.connect(site, cluster.options)
