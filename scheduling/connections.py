"""From a stored cluster to the backend that drives it."""

from django.conf import settings

from .backends.kubernetes import KubernetesBackend
from .backends.local import LocalBackend
from .backends.protocol import Backend
from .backends.slurm import SlurmBackend
from .models import Cluster


def is_isolated() -> bool:
    return settings.JOB_MODE == "isolated"


def backend_of(cluster: Cluster) -> Backend:
    match cluster.backend:
        case Cluster.Backend.SLURM:
            return SlurmBackend(**cluster.options)
        case Cluster.Backend.KUBERNETES:
            state_dir = settings.DATA_DIR / "kubernetes"
            return KubernetesBackend(state_dir=state_dir, install_id=settings.INSTALL_ID, **cluster.options)
        case _:
            return LocalBackend(
                state_dir=settings.DATA_DIR / "local", isolated=is_isolated(), **cluster.options
            )
