"""What if hours were transferred? The same replays as for a request, with the weights that it would leave."""

from collections import defaultdict
from decimal import Decimal
from functools import partial

from django.db import transaction

from budgets import permissions
from budgets.locking import lock_pool
from budgets.models import Account, Allocation
from budgets.selectors.previews import preview
from budgets.services import moving
from gpuportal.core import audit, clock
from gpuportal.core.background import run_after_commit
from gpuportal.core.errors import require
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.models import User
from metrics.models import WhatIf

from .recent_workload import path_of
from .replays import require_free_worker, weights_at


def require_mover(actor: User, allocation: Allocation) -> None:
    account = allocation.account
    require(permissions.may_fund(actor, account), f"That is for a manager of {account.parent}.")


@transaction.atomic
def start_transfer_what_if(
    *, actor: User, allocation: Allocation, to: Account, gpu_hours: Decimal | float | None = None
) -> WhatIf:
    """It refuses what the transfer would."""
    pool = lock_pool(allocation.pool_id)
    require_mover(actor, allocation)
    require_free_worker()
    transfer = partial(moving.transfer, actor=actor, allocation=allocation, to=to, gpu_hours=gpu_hours)
    effects = preview(partial(transfer, reason="What if."), pool=pool)

    at = max(clock.now(), allocation.starts_at)
    before = weights_at(pool, at)
    after = defaultdict(float, before)
    for effect in effects:
        for step in effect.weights:
            if step.starts_at <= at < step.ends_at:
                after[path_of(effect.after.allocation.account.lineage)] += step.after - step.before
    gained = after[path_of(to.lineage)] - before.get(path_of(to.lineage), 0)
    description = f"{to} has {format_gpus(gained)} more weight, from {allocation.account}"

    what_if = WhatIf.objects.create(
        allocation=allocation,
        asked_by=actor,
        description=description,
        weights_before=before,
        weights_after=after,
    )
    audit.record("allocation.what_if", allocation, actor=actor, description=description)
    run_after_commit("metrics.what_if", what_if.pk)
    return what_if
