"""Granting hours, and taking them back."""

import math
from decimal import Decimal

from django.db import transaction

from budgets import ledger, roles
from budgets.locking import lock_pool
from budgets.models import Account, Allocation, LedgerEntry, Pool, Rate, Request
from budgets.periods import Period
from budgets.room import require_children_fit, room_in
from budgets.timeline import Span
from budgets.use import balance_of
from budgets.weights import granted_weight
from gpuportal.core import audit, clock
from gpuportal.core.amounts import format_gpus
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.clock import from_seconds, to_seconds
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import User

from . import charging
from .checks import check_fundable, check_period, checked_amount, checked_text


@transaction.atomic
def grant(
    *, actor: User, account: Account, pool: Pool, period: Period, gpu_hours: Decimal | float, reason: str = ""
) -> Allocation:
    """Grant to a child directly, without a request."""
    pool = lock_pool(pool.pk)
    account.refresh_from_db()
    check_fundable(account)
    require(roles.may_fund(actor, account), f"Only a manager of {account.parent} can grant to {account}.")
    check_period(period)
    gpu_seconds = checked_amount(gpu_hours, pool, period)
    return allocate(actor, account, pool, period, gpu_seconds, note=checked_text(reason, "reason"))


def allocate(
    actor: User,
    account: Account,
    pool: Pool,
    period: Period,
    gpu_seconds: int,
    *,
    note: str,
    request: Request | None = None,
) -> Allocation:
    """Create an allocation if its parent has room. The caller holds the pool's lock and has checked roles."""
    assert account.parent is not None
    if shortfall := room_in(account.parent, pool, period).shortfall(gpu_seconds):
        raise Refused(shortfall, field="gpu_hours")

    weight = period.weight_of(gpu_seconds)
    allocation = Allocation.objects.create(
        account=account, pool=pool, request=request, starts_at=period.starts_at, ends_at=period.ends_at
    )
    Rate.objects.create(
        allocation=allocation, starts_at=period.starts_at, ends_at=period.ends_at, weight=weight
    )
    _post(allocation, LedgerEntry.Kind.GRANT, gpu_seconds, actor, note)
    audit.record("allocation.grant", allocation, actor=actor, gpu_seconds=gpu_seconds, weight=weight)
    wake_dispatcher(pool.pk)
    return allocation


@transaction.atomic
def cut_allocation(*, actor: User, allocation: Allocation, weight: float, reason: str) -> Allocation:
    """Lower an allocation's weight from now on, and its hours with it. A weight of 0 ends it.

    The parent gets back the lesser of what is unspent and the weight taken times the time left.
    """
    pool = lock_pool(allocation.pool_id)
    now = charging.settle(pool, clock.now())
    allocation = Allocation.objects.get(pk=allocation.pk)
    account = allocation.account
    require(roles.may_fund(actor, account), f"Only a manager of {account.parent} can cut this allocation.")
    reason = checked_text(reason, "reason", needed_because="Say why, so that the account's people know.")
    if allocation.ends_at <= now:
        raise Conflict("This allocation has already ended.")
    if not math.isfinite(weight) or weight < 0:
        raise Refused("A weight is 0 or more.", field="weight")

    steps = list(granted_weight([allocation]).steps(to_seconds(now), to_seconds(allocation.ends_at)))
    taken = [Span(step.start, step.end, step.level - weight) for step in steps if step.level > weight]
    if weight and not taken:
        most = max(step.level for step in steps)
        raise Refused(f"A cut lowers the weight, which is {format_gpus(most)} now.", field="weight")
    Rate.objects.bulk_create(
        Rate(allocation=allocation, starts_at=from_seconds(start), ends_at=from_seconds(end), weight=-level)
        for start, end, level in taken
    )
    require_children_fit(account, pool)

    rate_times_time = round(sum(level * (end - start) for start, end, level in taken))
    unspent = max(0, balance_of(allocation).left)
    returned = min(unspent, rate_times_time)
    if weight == 0:
        allocation.starts_at, allocation.ends_at = min(allocation.starts_at, now), now
    elif returned == unspent and account.is_project:
        allocation.spent_at = allocation.spent_at or now
    allocation.save(update_fields=["starts_at", "ends_at", "spent_at"])
    _post(allocation, LedgerEntry.Kind.CUT, -returned, actor, reason)
    audit.record(
        "allocation.cut", allocation, actor=actor, weight=weight, gpu_seconds=returned, reason=reason
    )
    wake_dispatcher(pool.pk)
    return allocation


def _post(allocation: Allocation, kind: LedgerEntry.Kind, gpu_seconds: int, actor: User, note: str) -> None:
    entry = LedgerEntry(
        allocation=allocation, kind=kind, gpu_seconds=gpu_seconds, at=clock.now(), actor=actor, note=note
    )
    ledger.post([entry])
    allocation.refresh_from_db()
