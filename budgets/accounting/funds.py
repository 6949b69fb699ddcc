"""Loads projects' allocations and funded runs in the form that metering works on."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime

from django.db.models import Q

from budgets.models import Account, Allocation, FundedInterval, Pool
from gpuportal.core.clock import seconds_between, to_seconds

from .metering import Fund, FundedRun, free_balance, meter, moments_of_change, paying_order


@dataclass
class ProjectFunds:
    """One project's allocations in one pool at the moment `at`, and the runs that they pay for."""

    at: int
    funds: list[Fund] = field(default_factory=list)
    holders: list[FundedRun] = field(default_factory=list)

    @property
    def free_balance(self) -> int:
        return max(0, free_balance(self.funds, self.holders, self.at))

    def lasts_s(self, *, within_s: int, more_gpus: int = 0) -> int | None:
        """Seconds that the funds last for the running GPUs plus `more_gpus`. None if `within_s` or more."""
        gpus = more_gpus + sum(holder.gpus for holder in self.holders)
        if not self.funds or not gpus:
            return 0 if gpus else None
        funds = [replace(fund) for fund in self.funds]
        switches = meter(funds, [FundedRun(0, gpus, funds[0], self.at, 0)], self.at, self.at + within_s - 1)
        return next((switch.at - self.at for switch in switches if switch.allocation_id is None), None)

    def moments_of_change(self) -> list[int]:
        """Later moments at which a run may get another payer, or lose its payer."""
        return moments_of_change(self.funds, self.holders, self.at)

    def payer_for(self, gpus: int) -> Fund:
        """The fund that a new run starts on. The caller has checked the free balance."""
        active = paying_order(fund for fund in self.funds if fund.is_active(self.at))
        return next((fund for fund in active if fund.left >= gpus), active[0])


def load_funds(pool: Pool, at: datetime, *, project: Account | None = None) -> dict[int, ProjectFunds]:
    """Each project's funds by its id, in two queries. A project without allocations gets empty funds."""
    allocations = Allocation.objects.filter(pool=pool, account__is_project=True)
    if project:
        allocations = allocations.filter(account=project)
    intervals = FundedInterval.objects.filter(ends_at=None, allocation__in=allocations).values_list(
        "allocation", "run_id", "gpus", "starts_at", "slice_ends_at", "grace_s"
    )
    paying = {allocation_id for allocation_id, *_ in intervals}

    funds_by_project: dict[int, ProjectFunds] = defaultdict(lambda: ProjectFunds(to_seconds(at)))
    funds: dict[int, tuple[ProjectFunds, Fund]] = {}
    for allocation in allocations.filter(Q(ends_at__gt=at) | Q(pk__in=paying)):
        fund = Fund(
            allocation.pk,
            starts_at=to_seconds(max(allocation.starts_at, allocation.created_at)),
            ends_at=to_seconds(allocation.ends_at),
            left=allocation.granted - allocation.charged,
            spent_at=to_seconds(allocation.spent_at) if allocation.spent_at else None,
        )
        funds_by_project[allocation.account_id].funds.append(fund)
        funds[allocation.pk] = funds_by_project[allocation.account_id], fund

    for allocation_id, run_id, gpus, starts_at, slice_ends_at, grace_s in intervals:
        assert run_id is not None  # a booking has no open interval
        project_funds, fund = funds[allocation_id]
        fund.left -= gpus * max(0, seconds_between(starts_at, at))
        project_funds.holders.append(FundedRun(run_id, gpus, fund, to_seconds(slice_ends_at), grace_s))
    return funds_by_project
