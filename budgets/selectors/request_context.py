"""The facts that a manager decides on."""

from dataclasses import dataclass

from django.db.models import QuerySet

from gpuportal.core.clock import from_seconds

from .balances import Balance, balances
from .models import Allocation, Outcome, Request
from .room import WEIGHT_TOLERANCE, Room
from .weights import unlent_weight

EARLIER_SHOWN = 6
OUTCOMES_SHOWN = 20


@dataclass(frozen=True)
class Briefing:
    earlier: list[Balance]
    outcomes: QuerySet[Outcome]


def brief(request: Request) -> Briefing:
    own = Allocation.objects.none() if request.is_proposal else request.account.allocations.all()
    earlier = balances(
        own.filter(created_at__lt=request.decided_at) if request.allocation_id else own, newest=EARLIER_SHOWN
    )
    outcomes = Outcome.objects.filter(allocation__in=own).order_by("-id")[:OUTCOMES_SHOWN]
    return Briefing(earlier, outcomes)


def siblings_with_enough(request: Request, room: Room, weight: float) -> list[Balance]:
    """Allocations beside the asking account that have this weight, and its hours, throughout the period."""
    beside = Allocation.objects.filter(
        pool=request.pool, account__parent=request.parent, ends_at__gte=from_seconds(room.end)
    ).exclude(account=request.account)
    return [
        balance
        for balance in balances(beside.order_by("account__path"))
        if unlent_weight(balance.allocation).lowest(room.start, room.end).level >= weight - WEIGHT_TOLERANCE
        and balance.left >= weight * (room.end - room.start)
    ]
