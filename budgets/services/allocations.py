"""A manager grants hours, and takes them back."""

import math
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal

from django.db import transaction

from budgets import permissions
from budgets.accounting.capacity import WEIGHT_TOLERANCE, require_children_fit, require_hours_fit, room_in
from budgets.accounting.periods import Period
from budgets.accounting.timeline import Span, Timeline
from budgets.accounting.weights import granted_weight, loans_of, unlent_weight
from budgets.locking import lock_pool
from budgets.models import Account, Allocation, Pool, Rate
from gpuportal.core import audit
from gpuportal.core.clock import to_seconds
from gpuportal.core.errors import Refused, require
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.models import User

from . import adjusting, booking_charges, moving
from .checks import check_fundable, check_period, checked_amount, checked_funding_code, checked_text
from .notifying import tell_account


@transaction.atomic
def grant(
    *,
    actor: User,
    account: Account,
    pool: Pool,
    period: Period,
    gpu_hours: Decimal | float,
    reason: str = "",
    funding_code: str = "",
) -> Allocation:
    """Grant to a child directly, without a request."""
    pool = lock_pool(pool.pk)
    account.refresh_from_db()
    check_fundable(account)
    require(
        permissions.may_fund(actor, account), f"Only a manager of {account.parent} can grant to {account}."
    )
    check_period(period)
    gpu_seconds, reason = checked_amount(gpu_hours, pool, period), checked_text(reason, "reason")
    if permissions.is_member(actor, account):
        reason = f"{reason} (Granted directly by someone who is in {account}.)".strip()
    code = checked_funding_code(funding_code) or None
    allocation = allocate(actor, account, pool, period, gpu_seconds, note=reason, funding_code=code)
    weight = format_gpus(period.weight_of(gpu_seconds))
    tell_account(allocation, actor, f"granted {account} a weight of {weight}, {period}", reason)
    return allocation


def allocate(
    actor: User | None,
    account: Account,
    pool: Pool,
    period: Period,
    gpu_seconds: int,
    *,
    note: str,
    into: Allocation | None = None,
    funding_code: str | None = None,
) -> Allocation:
    """Grant if the parent has room, as a new allocation or `into` one, which is prolonged or reopened.

    The caller holds the pool's lock and has checked roles. An actor of None is a standing approval.
    """
    assert account.parent is not None
    if shortfall := room_in(account.parent, pool, period).shortfall(gpu_seconds):
        raise Refused(shortfall, field="gpu_hours")

    if into:
        allocation, now = adjusting.settled(into, may_have_ended=True)
        allocation.ends_at = max(allocation.ends_at, period.ends_at)
        allocation.save(update_fields=["ends_at"])
        moving.catch_up_with_moves(allocation, now)
    else:
        allocation = adjusting.open_allocation(
            account, pool, period.starts_at, period.ends_at, funding_code=funding_code
        )
    weight = period.weight_of(gpu_seconds)
    span = Span(to_seconds(period.starts_at), to_seconds(period.ends_at), weight)
    adjusting.give(allocation, [span], gpu_seconds, Rate.Kind.GRANT, actor, note)
    if into:
        require_hours_fit(account.parent, pool, period)
    audit.record("allocation.grant", allocation, actor=actor, gpu_seconds=gpu_seconds, weight=weight)
    return allocation


@transaction.atomic
def cut_allocation(*, actor: User, allocation: Allocation, weight: float, reason: str) -> Allocation:
    """Lower an allocation's weight to `weight` from now on, and its hours with it. A weight of 0 ends it.

    That is the weight that its page shows: with what it has borrowed, and without what it has lent.
    """
    allocation, now = adjusting.settled(allocation)
    account = allocation.account
    require(
        permissions.may_fund(actor, account), f"Only a manager of {account.parent} can cut this allocation."
    )
    reason = checked_text(reason, "reason", needed_because="Say why, so that the account's people know.")
    if not math.isfinite(weight) or weight < 0:
        raise Refused("A weight is 0 or more.", field="weight")
    if weight:
        _lower(allocation, weight, now, actor, reason)
    else:
        booking_charges.require_no_booking_ahead(allocation, now)
        _end(allocation, now, adjusting.unspent(allocation), actor, reason)
    require_children_fit(account, allocation.pool)
    what = (
        f"cut the allocation of {account} to {format_gpus(weight)}"
        if weight
        else f"ended an allocation of {account}"
    )
    tell_account(allocation, actor, what, reason)
    return allocation


def end_replaced(allocation: Allocation, actor: User, reason: str) -> None:
    """End an allocation that has not begun, with all its hours. The caller checks that children fit."""
    allocation, now = adjusting.settled(allocation)
    _end(allocation, now, allocation.granted, actor, reason)


def _end(allocation: Allocation, now: datetime, unspent: int, actor: User, reason: str) -> None:
    adjusting.end_loans(allocation, now, actor, f"The allocation of {allocation.account} was ended.")
    ahead = adjusting.weight_ahead(allocation, now)
    returned = min(unspent, round(Timeline(ahead).total_area()))
    adjusting.take(allocation, ahead, returned, Rate.Kind.CUT, actor, reason)
    allocation.starts_at, allocation.ends_at = min(allocation.starts_at, now), now
    allocation.save(update_fields=["starts_at", "ends_at"])
    audit.record("allocation.cut", allocation, actor=actor, weight=0, gpu_seconds=returned, reason=reason)


def _lower(allocation: Allocation, weight: float, now: datetime, actor: User, reason: str) -> None:
    """Cut to `weight`: first the allocation's own weight, then what it borrowed. What it lent stays lent."""
    bounds = to_seconds(now), to_seconds(allocation.ends_at)
    if (
        most := max(step.level for step in granted_weight([allocation]).steps(*bounds))
    ) <= weight + WEIGHT_TOLERANCE:
        raise Refused(f"A cut lowers the weight, which is {format_gpus(most)} now.", field="weight")

    def too_much() -> list[Span]:
        return [
            step._replace(level=step.level - weight) for step in granted_weight([allocation]).steps(*bounds)
        ]

    taken = _lesser(too_much(), unlent_weight(allocation))
    area, unspent = Timeline(taken).total_area(), adjusting.unspent(allocation)
    if taken and allocation.account.is_project:
        # Cut a project's hours in proportion. Otherwise one that spent fast could lose all, and its weight
        # too.
        unspent = int(unspent * area / Timeline(adjusting.weight_ahead(allocation, now)).total_area() + 1e-3)
    returned = min(unspent, round(area))
    adjusting.take(allocation, taken, returned, Rate.Kind.CUT, actor, reason)

    loans = loans_of(allocation)
    for lender in Allocation.objects.filter(pk__in=loans).order_by("id"):
        returning = _lesser(too_much(), loans[lender.pk])
        adjusting.undo_loan(lender, allocation, adjusting.opposite(returning), actor, reason)
    audit.record(
        "allocation.cut", allocation, actor=actor, weight=weight, gpu_seconds=returned, reason=reason
    )


def _lesser(spans: Iterable[Span], limit: Timeline) -> list[Span]:
    """The lower of `spans` and `limit` at each moment, leaving out steps where that is zero or less."""
    steps = (
        step._replace(level=min(span.level, step.level))
        for span in spans
        for step in limit.steps(span.start, span.end)
    )
    return [step for step in steps if step.level > WEIGHT_TOLERANCE / 100]
