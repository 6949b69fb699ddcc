"""Loads projects' allocations and funded runs in the form that metering works on."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Q

from gpuportal.core.clock import to_seconds

from .metering import Fund, Holder, free_balance, paying_order
from .models import Account, Allocation, FundedInterval, Pool


@dataclass
class Purse:
    """One project's money in one pool at the moment `at`, and the runs that draw on it."""

    at: int
    funds: list[Fund] = field(default_factory=list)
    holders: list[Holder] = field(default_factory=list)
    intervals: dict[int, FundedInterval] = field(default_factory=dict)  # by run

    @property
    def free_balance(self) -> int:
        return max(0, free_balance(self.funds, self.holders, self.at))

    def payer_for(self, gpus: int) -> Fund:
        """The fund that a new run starts on. The caller has checked the free balance."""
        active = paying_order(fund for fund in self.funds if fund.is_active(self.at))
        return next((fund for fund in active if fund.left >= gpus), active[0])


def load_purses(pool: Pool, at: datetime, *, project: Account | None = None) -> dict[int, Purse]:
    """Purses by project, in two queries. A project without allocations gets an empty one."""
    allocations = Allocation.objects.filter(pool=pool, account__is_project=True)
    if project:
        allocations = allocations.filter(account=project)
    intervals = list(FundedInterval.objects.filter(ends_at=None, allocation__in=allocations))
    paying = {interval.allocation_id for interval in intervals}

    purses: dict[int, Purse] = defaultdict(lambda: Purse(to_seconds(at)))
    funds: dict[int, tuple[Purse, Fund]] = {}
    for allocation in allocations.filter(Q(ends_at__gt=at) | Q(pk__in=paying)):
        fund = Fund(
            allocation.pk,
            starts_at=to_seconds(max(allocation.starts_at, allocation.created_at)),
            ends_at=to_seconds(allocation.ends_at),
            left=allocation.granted - allocation.charged,
            spent_at=to_seconds(allocation.spent_at) if allocation.spent_at else None,
        )
        purses[allocation.account_id].funds.append(fund)
        funds[allocation.pk] = purses[allocation.account_id], fund

    for interval in intervals:
        purse, fund = funds[interval.allocation_id]
        fund.left -= interval.cost_until(at)
        slice_ends_at = to_seconds(interval.slice_ends_at)
        purse.holders.append(Holder(interval.run_id, interval.gpus, fund, slice_ends_at, interval.grace_s))
        purse.intervals[interval.run_id] = interval
    return purses
