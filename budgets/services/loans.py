"""Lending weight to a sibling, and recalling it. No hours move: the borrower spends its own faster."""

import math

from django.db import transaction

from budgets import permissions
from budgets.accounting.capacity import WEIGHT_TOLERANCE, require_children_fit
from budgets.accounting.periods import Period
from budgets.accounting.timeline import Span
from budgets.accounting.weights import loans_of, unlent_weight
from budgets.models import Account, Allocation, Rate
from gpuportal.core import audit
from gpuportal.core.clock import to_seconds
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.lib.amounts import format_gpus, rounded_down
from gpuportal.core.models import User

from . import adjusting
from .checks import check_period, checked_sibling, checked_text
from .notifying import tell_both_sides


@transaction.atomic
def lend(
    *, actor: User, allocation: Allocation, to: Account, weight: float, period: Period, reason: str = ""
) -> Allocation:
    """Lend weight to a sibling for some days.

    A loan is a pair of dated rates, so nothing has to run for it to come back.
    Return the allocation that borrows.
    """
    lender, now = adjusting.settled(allocation)
    account, reason = lender.account, checked_text(reason, "reason")
    require(permissions.may_give_up(actor, account), f"Only those who run {account} can lend its weight.")
    to = checked_sibling(account, to)
    check_period(period)
    if not math.isfinite(weight) or weight <= 0:
        raise Refused("Lend more than 0 GPUs.", field="weight")
    loan = Span(to_seconds(max(period.starts_at, now)), to_seconds(period.ends_at), weight)
    lendable = 0.0 if lender.spent_at else unlent_weight(lender).lowest(loan.start, loan.end).level
    if weight > lendable + WEIGHT_TOLERANCE:
        raise Refused(
            f"This allocation has {format_gpus(rounded_down(lendable))} to lend on all of those days.",
            field="weight",
        )
    covering = to.allocations.filter(
        pool=lender.pool,
        spent_at=None,
        starts_at__lte=max(period.starts_at, now),
        ends_at__gte=period.ends_at,
    )
    borrower = covering.order_by("ends_at").last()
    if borrower is None:
        raise Refused(
            f"{to} has no allocation with hours on all of those days. Transfer some instead.", field="to"
        )

    lent = adjusting.opposite([loan])
    adjusting.add_rates(lender, lent, Rate.Kind.LOAN, counterpart=borrower, note=f"To {to}. {reason}")
    adjusting.add_rates(
        borrower, [loan], Rate.Kind.LOAN, counterpart=lender, note=f"From {account}. {reason}"
    )
    require_children_fit(account, lender.pool)
    audit.record("allocation.lend", lender, actor=actor, to=borrower.pk, weight=weight, period=str(period))
    tell_both_sides(
        lender, borrower, actor, f"lent {format_gpus(weight)} of {account} to {to}, {period}", reason
    )
    return borrower


@transaction.atomic
def recall_loan(
    *, actor: User, allocation: Allocation, to: Account, period: Period, reason: str = ""
) -> Allocation:
    """Call back the weight that is lent `to` a sibling on these days, from now on."""
    lender, now = adjusting.settled(allocation)
    account, reason = lender.account, checked_text(reason, "reason")
    require(permissions.may_give_up(actor, account), f"Only those who run {account} can recall its loans.")
    check_period(period, may_have_begun=True)
    start = period.from_today().starts_at
    loans, bounds = loans_of(lender), (to_seconds(max(now, start)), to_seconds(period.ends_at))
    lent = {
        borrower: [step for step in loans[borrower.pk].steps(*bounds) if step.level < 0]
        for borrower in to.allocations.filter(pk__in=loans).order_by("id")
    }
    if not any(lent.values()):
        raise Conflict(f"Nothing of this allocation is lent to {to} on those days.")
    lent_at = lender.rates.filter(kind=Rate.Kind.LOAN, counterpart__in=list(lent)).earliest("id").pk
    if lender.rates.filter(kind=Rate.Kind.CUT, id__gt=lent_at).exists() and not permissions.may_fund(
        actor, account
    ):
        raise Conflict(
            f"{account} was cut with this loan counted, so only a manager of {account.parent} can recall it."
        )
    for borrower, steps in lent.items():
        adjusting.undo_loan(lender, borrower, steps, actor, reason)
    return lender
