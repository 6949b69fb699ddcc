"""A manager grants hours, and takes them back."""

import math
from decimal import Decimal

from django.db import transaction

from budgets import roles
from budgets.locking import lock_pool
from budgets.models import Account, Allocation, Pool, Rate
from budgets.periods import Period
from budgets.room import require_children_fit, room_in
from budgets.timeline import Span, Timeline
from gpuportal.core import audit
from gpuportal.core.amounts import format_gpus
from gpuportal.core.clock import to_seconds
from gpuportal.core.errors import Refused, require
from gpuportal.core.models import Notification, User
from gpuportal.core.notifications import notify

from . import adjusting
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
    gpu_seconds, reason = checked_amount(gpu_hours, pool, period), checked_text(reason, "reason")
    if roles.is_member(actor, account):
        reason = f"{reason} (Granted directly by someone who is in {account}.)".strip()
    allocation = allocate(actor, account, pool, period, gpu_seconds, note=reason)
    weight = format_gpus(period.weight_of(gpu_seconds))
    tell_account(allocation, actor, f"granted {account} a weight of {weight}, {period}", reason)
    return allocation


def allocate(
    actor: User,
    account: Account,
    pool: Pool,
    period: Period,
    gpu_seconds: int,
    *,
    note: str,
    into: Allocation | None = None,
) -> Allocation:
    """Grant if the parent has room, as a new allocation or `into` one, which is prolonged if need be.

    The caller holds the pool's lock and has checked roles.
    """
    assert account.parent is not None
    if shortfall := room_in(account.parent, pool, period).shortfall(gpu_seconds):
        raise Refused(shortfall, field="gpu_hours")

    if into:
        allocation, _ = adjusting.settled(into)
        allocation.ends_at = max(allocation.ends_at, period.ends_at)
        allocation.save(update_fields=["ends_at"])
    else:
        allocation = adjusting.open_allocation(account, pool, period.starts_at, period.ends_at)
    weight = period.weight_of(gpu_seconds)
    span = Span(to_seconds(period.starts_at), to_seconds(period.ends_at), weight)
    adjusting.give(allocation, [span], gpu_seconds, Rate.Kind.GRANT, actor, note)
    audit.record("allocation.grant", allocation, actor=actor, gpu_seconds=gpu_seconds, weight=weight)
    return allocation


@transaction.atomic
def cut_allocation(*, actor: User, allocation: Allocation, weight: float, reason: str) -> Allocation:
    """Lower an allocation's weight from now on, and its hours with it. A weight of 0 ends it.

    The parent gets back the lesser of what is unspent and the weight taken times the time left.
    """
    account = allocation.account
    require(roles.may_fund(actor, account), f"Only a manager of {account.parent} can cut this allocation.")
    reason = checked_text(reason, "reason", needed_because="Say why, so that the account's people know.")
    if not math.isfinite(weight) or weight < 0:
        raise Refused("A weight is 0 or more.", field="weight")
    allocation = lower_to(weight, allocation, actor, reason)
    require_children_fit(account, allocation.pool)
    what = (
        f"cut the allocation of {account} to {format_gpus(weight)}"
        if weight
        else f"ended an allocation of {account}"
    )
    tell_account(allocation, actor, what, reason)
    return allocation


def lower_to(weight: float, allocation: Allocation, actor: User, reason: str) -> Allocation:
    """The cut itself. The caller has checked roles, and checks afterwards that the children still fit."""
    allocation, now = adjusting.settled(allocation)
    ahead = adjusting.weight_ahead(allocation, now)
    taken = [step._replace(level=step.level - weight) for step in ahead if step.level > weight]
    if weight and not taken:
        most = max((step.level for step in ahead), default=0)
        raise Refused(f"A cut lowers the weight, which is {format_gpus(most)} now.", field="weight")

    returned = min(adjusting.unspent(allocation), round(Timeline(taken).total_area()))
    adjusting.take(allocation, taken, returned, Rate.Kind.CUT, actor, reason)
    if weight == 0:
        adjusting.end_loans(allocation, now)
        allocation.starts_at, allocation.ends_at = min(allocation.starts_at, now), now
        allocation.save(update_fields=["starts_at", "ends_at"])
    audit.record(
        "allocation.cut", allocation, actor=actor, weight=weight, gpu_seconds=returned, reason=reason
    )
    return allocation


def tell_account(
    allocation: Allocation, actor: User, what: str, reason: str, *, but: User | None = None
) -> None:
    notify(
        (person for person in roles.people_in(allocation.account) if person not in (actor, but)),
        Notification.Kind.BUDGET_CHANGED,
        f"{actor} {what}. {reason}".strip(),
        link=allocation.get_absolute_url(),
    )
