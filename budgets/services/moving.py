"""Moving the unused part of an allocation: back to the parent, or to a sibling, or with its account."""

from datetime import datetime
from decimal import Decimal

from django.db import transaction
from django.db.models import Q

from budgets import permissions
from budgets.accounting.capacity import SECONDS_TOLERANCE, Room, require_children_fit, room_in
from budgets.accounting.timeline import Span, Timeline
from budgets.models import Account, Allocation, FundedInterval, Pool, Rate, Request
from budgets.selectors.balances import balance_of, balances
from budgets.selectors.siblings import siblings_that_can_give
from budgets.selectors.usage import payers_below
from gpuportal.core import audit, clock
from gpuportal.core.clock import to_seconds
from gpuportal.core.errors import Refused, require
from gpuportal.core.lib.amounts import format_gpu_hours, format_gpus, format_hours, format_most_hours
from gpuportal.core.lib.durations import HOUR
from gpuportal.core.models import User

from . import adjusting, booking_charges, charging
from .checks import checked_sibling, checked_text
from .notifying import tell_account, tell_both_sides

Hours = Decimal | float


@transaction.atomic
def hand_back(
    *, actor: User, allocation: Allocation, gpu_hours: Hours | None = None, reason: str = ""
) -> Allocation:
    """Return hours to the parent, with the weight that goes with them. By default, all that can be."""
    allocation, now = adjusting.settled(allocation)
    account, reason = allocation.account, checked_text(reason, "reason")
    require(permissions.may_give_up(actor, account), f"Only those who run {account} can hand back its hours.")
    gpu_seconds, spans = _part_to_move(allocation, gpu_hours, now)

    adjusting.take(allocation, spans, gpu_seconds, Rate.Kind.HAND_BACK, actor, reason)
    require_children_fit(account, allocation.pool)
    audit.record("allocation.hand_back", allocation, actor=actor, gpu_seconds=gpu_seconds, reason=reason)
    tell_account(allocation, actor, f"handed back {format_gpu_hours(gpu_seconds)} of {account}", reason)
    return allocation


@transaction.atomic
def transfer(
    *, actor: User, allocation: Allocation, to: Account, reason: str, gpu_hours: Hours | None = None
) -> Allocation:
    """Move hours and their weight to a sibling, from now on. Return the sibling's new allocation."""
    source, now = adjusting.settled(allocation)
    account = source.account
    require(
        permissions.may_fund(actor, account), f"Only a manager of {account.parent} can transfer its hours."
    )
    to = checked_sibling(account, to)
    reason = checked_text(reason, "reason", needed_because="Say why, so that both accounts' people know.")
    gpu_seconds, spans = _part_to_move(source, gpu_hours, now)

    adjusting.take(source, spans, gpu_seconds, Rate.Kind.TRANSFER, actor, f"To {to}. {reason}")
    require_children_fit(account, source.pool)
    target = adjusting.open_allocation(to, source.pool, max(now, source.starts_at), source.ends_at)
    adjusting.give(target, spans, gpu_seconds, Rate.Kind.TRANSFER, actor, f"From {account}. {reason}")

    audit.record(
        "allocation.transfer", source, actor=actor, to=target.pk, gpu_seconds=gpu_seconds, reason=reason
    )
    tell_both_sides(
        source, target, actor, f"moved {format_gpu_hours(gpu_seconds)} from {account} to {to}", reason
    )
    return target


def take_for_request(
    actor: User, request: Request, allocation: Allocation, room: Room, weight: float
) -> None:
    """Cut a sibling by the weight and hours that the asker gains from it. The caller has checked roles."""
    allocation, _ = adjusting.settled(allocation)
    gpu_seconds, note = room.hours_with(weight), f"To make room for {request.path}, {room.period}."
    if allocation not in (each.allocation for each in siblings_that_can_give(request, room, weight)):
        raise Refused(
            f"That takes {format_gpus(weight)} and {format_hours(gpu_seconds)} unspent GPU-hours, "
            f"and {allocation.account} does not have them throughout the period.",
            field="take_from",
        )
    gpu_seconds = min(gpu_seconds, allocation.granted - allocation.charged)  # it may lack one, by rounding
    adjusting.take(allocation, [Span(room.start, room.end, weight)], gpu_seconds, Rate.Kind.CUT, actor, note)
    audit.record("allocation.cut", allocation, actor=actor, gpu_seconds=gpu_seconds, reason=note)
    tell_account(allocation, actor, f"took {format_gpu_hours(gpu_seconds)} from {allocation.account}", note)


def leave_savings(actor: User, allocation: Allocation) -> None:
    """Hand back the hours above the allocation's weight times its time left. The caller checks roles."""
    allocation, now = adjusting.settled(allocation)
    on_pace = int(Timeline(adjusting.weight_ahead(allocation, now)).total_area())
    saved = min(balance_of(allocation).left - on_pace, adjusting.free_hours(allocation, now))
    if saved > 0:
        reason, spans = "Left behind in a move.", [_time_left(allocation, now)]
        adjusting.take(allocation, spans, saved, Rate.Kind.HAND_BACK, actor, reason)
        audit.record("allocation.hand_back", allocation, actor=actor, gpu_seconds=saved, reason=reason)
        what = f"handed back {format_gpu_hours(saved)} of {allocation.account}"
        tell_account(allocation, actor, what, reason)


def rehome(actor: User, account: Account, old_parent: Account, pool: Pool, *, fund_new_parent: bool) -> None:
    """After a move, count the account's future weight and unspent hours against its new parent.

    What it has spent stays with the old parent. The caller holds the tree's lock and has checked roles.
    """
    now = charging.settle(pool, clock.now())
    # Time that is booked and has not passed will be used under the new parent, so its hours go there too.
    payers, note = payers_below([account.pk]).filter(pool=pool, ends_at__gt=now), f"{account} was moved."
    booked = booking_charges.uncharge(
        FundedInterval.objects.filter(allocation__in=payers), actor, now, note=note
    )
    own = balances(account.allocations.filter(pool=pool, ends_at__gt=now).order_by("ends_at", "id"))
    hours = [max(0, balance.left) for balance in own]
    # A group's projects may have saved hours from an allocation of the group that has ended.
    if (
        not account.is_project
        and (saved := _unspent_below(account, pool, now) - sum(hours)) > SECONDS_TOLERANCE
    ):
        if not own:
            raise Refused(
                f"The projects in {account} have {format_gpu_hours(saved)} in {pool} from a budget "
                "that has ended. End their allocations first."
            )
        hours[-1] += saved
    for balance, gpu_seconds in zip(own, hours, strict=True):
        _rehome_one(actor, balance.allocation, gpu_seconds, old_parent, fund_new_parent=fund_new_parent)
    booking_charges.charge(booked, actor, now, note=note)


def _unspent_below(group: Account, pool: Pool, now: datetime) -> int:
    extending = Request.objects.filter(kind=Request.Kind.EXTENSION, state__in=Request.OPEN)
    spendable = Q(ends_at__gt=now) | Q(pk__in=extending.values("based_on"))
    return sum(max(0, each.left) for each in balances(payers_below([group.pk]).filter(spendable, pool=pool)))


def _rehome_one(
    actor: User, allocation: Allocation, hours: int, old_parent: Account, *, fund_new_parent: bool
) -> None:
    allocation, now = adjusting.settled(allocation)
    parent, pool = allocation.account.parent, allocation.pool
    assert parent is not None
    ahead = adjusting.weight_ahead(allocation, now) or [_time_left(allocation, now)]
    _book_to_new_parent(allocation, ahead, hours, old_parent.pk)
    if fund_new_parent and (hours or ahead[0].level):
        cover = adjusting.open_allocation(parent, pool, max(now, allocation.starts_at), allocation.ends_at)
        note = f"For {allocation.account}, which moved in."
        adjusting.give(cover, ahead, hours, Rate.Kind.GRANT, actor, note)
        audit.record("allocation.grant", cover, actor=actor, gpu_seconds=hours, weight=ahead[0].level)
        tell_account(cover, actor, f"granted {parent} {format_gpu_hours(hours)}, {cover.period}", note)
    require_children_fit(parent, pool)
    if (lacking := -room_in(parent, pool, allocation.period).ungranted_seconds) > SECONDS_TOLERANCE:
        raise Refused(
            f"{allocation.account} brings {format_hours(hours)} unspent GPU-hours in {pool}, and {parent} "
            f"lacks {format_hours(lacking)} of them. Grant it more, or leave saved hours behind."
        )


def catch_up_with_moves(allocation: Allocation, now: datetime) -> None:
    """Move a reopened allocation's unspent hours to the new parent, if its account moved after it ended."""
    last = allocation.rates.exclude(kind=Rate.Kind.SPENT).latest("id")
    if last.parent_id != allocation.account.parent_id:
        hours = max(0, balance_of(allocation).left)
        _book_to_new_parent(allocation, [_time_left(allocation, now)], hours, last.parent_id)


def _book_to_new_parent(allocation: Allocation, spans: list[Span], hours: int, old_parent_id: int) -> None:
    leaving = adjusting.opposite(spans)
    adjusting.add_rates(allocation, leaving, Rate.Kind.MOVE, gpu_seconds=-hours, parent_id=old_parent_id)
    adjusting.add_rates(allocation, spans, Rate.Kind.MOVE, gpu_seconds=hours)


def _time_left(allocation: Allocation, now: datetime) -> Span:
    """A span of zero weight over the allocation's remaining time, to record hours that have no weight."""
    return Span(to_seconds(max(now, allocation.starts_at)), to_seconds(allocation.ends_at), 0)


def _part_to_move(allocation: Allocation, gpu_hours: Hours | None, now: datetime) -> tuple[int, list[Span]]:
    """Check the amount to move. Return its GPU-seconds, and that fraction of the remaining weight."""
    most = adjusting.movable(allocation, now)
    if most == 0:
        raise Refused("Nothing of this allocation is left to move.")
    hours = most / HOUR if gpu_hours is None else float(gpu_hours)
    if not 0 < hours <= most / HOUR:
        raise Refused(
            f"From 0 to {format_most_hours(most)} GPU-hours can be moved: the lesser of what "
            "is unspent and the weight times the time left.",
            field="gpu_hours",
        )
    gpu_seconds, ahead = max(1, round(hours * HOUR)), adjusting.weight_ahead(allocation, now)
    fraction = min(1, gpu_seconds / Timeline(ahead).total_area())
    return gpu_seconds, [step._replace(level=step.level * fraction) for step in ahead]
