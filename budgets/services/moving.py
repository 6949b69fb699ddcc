"""Moving the unused part of an allocation: back to the parent, or to a sibling for good or on loan."""

import math
from datetime import datetime
from decimal import Decimal

from django.db import transaction

from budgets import roles
from budgets.balances import balance_of
from budgets.models import Account, Allocation, Rate
from budgets.periods import Period
from budgets.room import WEIGHT_TOLERANCE, require_children_fit, require_hours_fit
from budgets.timeline import Span, Timeline
from budgets.weights import unlent_weight
from gpuportal.core import audit
from gpuportal.core.amounts import format_gpus, format_hours
from gpuportal.core.clock import to_seconds
from gpuportal.core.durations import HOUR
from gpuportal.core.errors import Refused, require
from gpuportal.core.models import User

from . import adjusting
from .allocations import tell_account
from .checks import check_fundable, check_period, checked_text

Hours = Decimal | float


@transaction.atomic
def hand_back(
    *, actor: User, allocation: Allocation, gpu_hours: Hours | None = None, reason: str = ""
) -> Allocation:
    """Return hours to the parent, with the weight that goes with them. By default, all that can be."""
    allocation, now = adjusting.settled(allocation)
    account, reason = allocation.account, checked_text(reason, "reason")
    require(roles.may_give_up(actor, account), f"Only those who run {account} can hand back its hours.")
    gpu_seconds, spans = _part_to_move(allocation, gpu_hours, now)

    adjusting.take(allocation, spans, gpu_seconds, Rate.Kind.HAND_BACK, actor, reason)
    require_children_fit(account, allocation.pool)
    audit.record("allocation.hand_back", allocation, actor=actor, gpu_seconds=gpu_seconds, reason=reason)
    tell_account(allocation, actor, f"handed back {format_hours(gpu_seconds)} GPU-hours of {account}", reason)
    return allocation


@transaction.atomic
def transfer(
    *, actor: User, allocation: Allocation, to: Account, reason: str, gpu_hours: Hours | None = None
) -> Allocation:
    """Move hours and their weight to a sibling, from now on. Return the sibling's new allocation."""
    source, now = adjusting.settled(allocation)
    account = source.account
    require(roles.may_fund(actor, account), f"Only a manager of {account.parent} can transfer its hours.")
    to = _checked_sibling(account, to)
    reason = checked_text(reason, "reason", needed_because="Say why, so that both accounts' people know.")
    gpu_seconds, spans = _part_to_move(source, gpu_hours, now)

    adjusting.take(source, spans, gpu_seconds, Rate.Kind.TRANSFER, actor, f"To {to}. {reason}")
    require_children_fit(account, source.pool)
    target = adjusting.open_allocation(to, source.pool, max(now, source.starts_at), source.ends_at)
    adjusting.give(target, spans, gpu_seconds, Rate.Kind.TRANSFER, actor, f"From {account}. {reason}")

    audit.record(
        "allocation.transfer", source, actor=actor, to=target.pk, gpu_seconds=gpu_seconds, reason=reason
    )
    for side in (source, target):
        tell_account(
            side, actor, f"moved {format_hours(gpu_seconds)} GPU-hours from {account} to {to}", reason
        )
    return target


@transaction.atomic
def lend(
    *, actor: User, allocation: Allocation, to: Account, weight: float, period: Period, reason: str = ""
) -> Allocation:
    """Lend weight to a sibling for some days. No hours move: the sibling spends its own, sooner.

    A loan is a pair of dated rates, so nothing has to run for it to come back.
    Return the allocation that borrows.
    """
    lender, now = adjusting.settled(allocation)
    account, reason = lender.account, checked_text(reason, "reason")
    require(roles.may_give_up(actor, account), f"Only those who run {account} can lend its weight.")
    to = _checked_sibling(account, to)
    check_period(period)
    if not math.isfinite(weight) or weight <= 0:
        raise Refused("Lend more than 0 GPUs.", field="weight")
    loan = Span(to_seconds(max(period.starts_at, now)), to_seconds(period.ends_at), weight)
    lendable = 0.0 if lender.spent_at else unlent_weight(lender).lowest(loan.start, loan.end).level
    if weight > lendable + WEIGHT_TOLERANCE:
        raise Refused(
            f"This allocation has {format_gpus(lendable)} to lend on all of those days.", field="weight"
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
    for side in (lender, borrower):
        tell_account(side, actor, f"lent {format_gpus(weight)} of {account} to {to}, {period}", reason)
    return borrower


def take_for_request(actor: User, allocation: Allocation, taken: Span, note: str) -> None:
    """Make room in a parent by cutting one of its children for a while. The caller has checked roles."""
    allocation, now = adjusting.settled(allocation)
    gpu_seconds = math.ceil(taken.level * (taken.end - taken.start))
    free = adjusting.free_hours(allocation, now)
    can_give = unlent_weight(allocation).lowest(taken.start, taken.end).level
    if taken.level > can_give + WEIGHT_TOLERANCE or gpu_seconds > free + 1:
        raise Refused(
            f"That takes {format_gpus(taken.level)} and {format_hours(gpu_seconds)} unspent GPU-hours, "
            f"and {allocation.account} does not have them throughout the period.",
            field="take_from",
        )
    adjusting.take(allocation, [taken], min(gpu_seconds, free), Rate.Kind.CUT, actor, note)
    require_children_fit(allocation.account, allocation.pool)
    audit.record("allocation.cut", allocation, actor=actor, gpu_seconds=gpu_seconds, reason=note)
    tell_account(
        allocation, actor, f"took {format_hours(gpu_seconds)} GPU-hours from {allocation.account}", note
    )


def rehome(actor: User, allocation: Allocation, old_parent: Account, *, fund_new_parent: bool) -> None:
    """Its account has just been moved. What lies ahead of it now counts against the new parent.

    What it has spent stays with the old one. The caller holds the tree's lock and has checked roles.
    """
    allocation, now = adjusting.settled(allocation)
    parent, pool = allocation.account.parent, allocation.pool
    assert parent is not None
    ahead = adjusting.weight_ahead(allocation, now)
    hours = max(0, min(balance_of(allocation).left, round(Timeline(ahead).total_area())))
    leaving = adjusting.opposite(ahead)
    adjusting.add_rates(allocation, leaving, Rate.Kind.MOVE, gpu_seconds=-hours, parent_id=old_parent.pk)
    adjusting.add_rates(allocation, ahead, Rate.Kind.MOVE, gpu_seconds=hours)
    if fund_new_parent and ahead:
        cover = adjusting.open_allocation(parent, pool, max(now, allocation.starts_at), allocation.ends_at)
        adjusting.give(
            cover, ahead, hours, Rate.Kind.GRANT, actor, f"For {allocation.account}, which moved in."
        )
    require_children_fit(parent, pool)
    require_hours_fit(parent, pool, allocation.period)


def _part_to_move(allocation: Allocation, gpu_hours: Hours | None, now: datetime) -> tuple[int, list[Span]]:
    """An amount, and the same fraction of the weight on each of the days that are left."""
    most = adjusting.movable(allocation, now)
    if most == 0:
        raise Refused("Nothing of this allocation is left to move.")
    hours = most / HOUR if gpu_hours is None else float(gpu_hours)
    if not 0 < hours <= most / HOUR:
        raise Refused(
            f"From 0 to {math.floor(100 * most / HOUR) / 100:,g} GPU-hours can be moved: the lesser of what "
            "is unspent and the weight times the time left.",
            field="gpu_hours",
        )
    gpu_seconds, ahead = max(1, round(hours * HOUR)), adjusting.weight_ahead(allocation, now)
    fraction = min(1, gpu_seconds / Timeline(ahead).total_area())
    return gpu_seconds, [step._replace(level=step.level * fraction) for step in ahead]


def _checked_sibling(account: Account, other: Account) -> Account:
    other = Account.objects.get(pk=other.pk)
    if other == account or other.parent_id != account.parent_id:
        raise Refused(f"Choose another account in {account.parent}.", field="to")
    check_fundable(other)
    return other
