"""The facts that a manager decides on."""

from dataclasses import dataclass

from django.db.models import QuerySet

from budgets.models import Allocation, Outcome, Request

from .balances import Balance, balances

EARLIER_SHOWN = 6
OUTCOMES_SHOWN = 20


@dataclass(frozen=True)
class RequestContext:
    earlier: list[Balance]
    outcomes: QuerySet[Outcome]


def context_of(request: Request) -> RequestContext:
    own = Allocation.objects.none() if request.is_proposal else request.account.allocations.all()
    earlier = balances(
        own.filter(created_at__lt=request.decided_at) if request.allocation_id else own, newest=EARLIER_SHOWN
    )
    outcomes = Outcome.objects.filter(allocation__in=own).order_by("-id")[:OUTCOMES_SHOWN]
    return RequestContext(earlier, outcomes)
