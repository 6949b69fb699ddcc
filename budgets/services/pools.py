"""Creating and resizing pools. Their scheduling settings are in scheduling/services/pools.py."""

from django.db import transaction

from budgets.locking import lock_pool
from budgets.models import Pool
from gpuportal.core import audit
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.changes import assign, save_valid
from gpuportal.core.errors import require
from gpuportal.core.models import User


@transaction.atomic
def create_pool(*, actor: User, name: str, gpus: int) -> Pool:
    require(actor.is_superuser, "Only an administrator can add a pool.")
    pool = Pool(name=name, gpus=gpus)
    save_valid(pool)
    audit.record("pool.create", pool, actor=actor, gpus=gpus)
    return pool


@transaction.atomic
def resize_pool(*, actor: User, pool: Pool, gpus: int) -> Pool:
    """Set a pool's GPUs. It may shrink below what was granted: `kept_fraction` then scales all weights."""
    require(actor.is_superuser, "Only an administrator can change a pool.")
    pool = lock_pool(pool.pk)
    if differences := assign(pool, {"gpus": gpus}, allowed=["gpus"]):
        save_valid(pool)
        audit.record("pool.resize", pool, actor=actor, **differences)
        wake_dispatcher(pool.pk)
    return pool
