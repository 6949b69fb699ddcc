"""Which of a project's allocations would pay for each second of a booking. Times are Unix seconds."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from .funds import ProjectFunds
from .metering import Fund, FundedRun, meter, paying_order


class Payment(NamedTuple):
    allocation_id: int
    start: int
    end: int


@dataclass(frozen=True)
class Payers:
    payments: list[Payment]
    # The first second that nothing can pay for, if there is one.
    unpaid_from: int | None


def payers_for(project_funds: ProjectFunds, gpus: int, start: int, end: int) -> Payers:
    """It is metered like a run past its slice: by an allocation that is active then, lapsing first."""
    nobody = Fund(0, start, start, 0)
    switches = meter(_free_funds(project_funds), [FundedRun(0, gpus, nobody, start, 0)], start, end)
    switches = [switch for switch in switches if switch.at < end]
    bounds = pairwise([*(switch.at for switch in switches), end])
    payments = [
        Payment(switch.allocation_id, *bound)
        for switch, bound in zip(switches, bounds, strict=True)
        if switch.allocation_id
    ]
    return Payers(payments, next((switch.at for switch in switches if not switch.allocation_id), None))


def _free_funds(project_funds: ProjectFunds) -> list[Fund]:
    """Copies, less what running slices have set aside and what a cut has overdrawn."""
    funds = paying_order(replace(fund) for fund in project_funds.funds)
    active = [fund for fund in funds if fund.is_active(project_funds.at)]
    taken = sum(max(0, fund.left) for fund in active) - project_funds.free_balance
    for fund in active:
        part = min(taken, max(0, fund.left))
        fund.left, taken = max(0, fund.left - part), taken - part
    return funds
