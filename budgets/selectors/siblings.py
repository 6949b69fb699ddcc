"""Which of the accounts beside an asker can give what their parent lacks for it."""

from budgets.accounting.capacity import SECONDS_TOLERANCE, WEIGHT_TOLERANCE, Room, room_in
from budgets.accounting.funds import load_funds
from budgets.accounting.weights import unlent_weight
from budgets.models import Allocation, Request
from gpuportal.core import clock
from gpuportal.core.clock import from_seconds

from .balances import Balance, balances


def siblings_that_can_give(request: Request, room: Room, weight: float) -> list[Balance]:
    """Allocations that can part with this weight to the end of the period, and with its hours.

    The decision page offers these, and an approval takes from no other.
    """
    now, gpu_seconds = clock.now(), room.hours_with(weight) - SECONDS_TOLERANCE
    beside = Allocation.objects.filter(
        pool=request.pool, account__parent=request.parent, ends_at__gte=from_seconds(room.end), spent_at=None
    ).exclude(account=request.account)
    funds_by_project = load_funds(request.pool, now)

    def can_give(balance: Balance) -> bool:
        allocation, account = balance.allocation, balance.allocation.account
        if unlent_weight(allocation).lowest(room.start, room.end).level < weight - WEIGHT_TOLERANCE:
            return False
        if account.is_project:
            # What is set aside for running slices stays.
            is_set_aside = (
                allocation.starts_at <= now and funds_by_project[account.pk].free_balance < gpu_seconds
            )
            return balance.left >= gpu_seconds and not is_set_aside
        own = room_in(account, request.pool, room.period)
        has_hours = min(allocation.granted, own.ungranted_seconds) >= gpu_seconds
        return has_hours and own.free_weight >= weight - WEIGHT_TOLERANCE

    return list(filter(can_give, balances(beside.order_by("account__path", "id"))))
