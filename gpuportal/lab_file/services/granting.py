"""Granting an allocation that a description lists."""

import math

from django.db import transaction

from budgets import permissions
from budgets.accounting.periods import Period
from budgets.locking import lock_pool
from budgets.models import Account, Allocation, Pool
from budgets.services.allocations import allocate
from budgets.services.checks import check_fundable, check_period, checked_funding_code
from gpuportal.core.errors import Refused, require
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.models import User


@transaction.atomic
def grant_described(
    *, actor: User, account: Account, pool: Pool, period: Period, weight: float, funding_code: str = ""
) -> Allocation:
    """An administrator names every manager, so may also grant at every level. Nobody is mailed."""
    require(actor.is_superuser, "Only an administrator can apply a description of the lab.")
    pool = lock_pool(pool.pk)
    account = Account.objects.get(pk=account.pk)
    check_fundable(account)
    check_period(period)
    if not 0 < weight <= pool.gpus:
        raise Refused(f"A weight is above 0, and {pool} has {format_gpus(pool.gpus)}.", field="weight")
    note = "From a description of the lab."
    if permissions.is_member(actor, account):
        note += f" (Granted directly by someone who is in {account}.)"
    # Rounded down, so that weights which fill their parent exactly still fit.
    gpu_seconds = max(1, math.floor(round(weight * period.seconds, 3)))
    return allocate(
        actor,
        account,
        pool,
        period,
        gpu_seconds,
        note=note,
        funding_code=checked_funding_code(funding_code) or None,
    )
