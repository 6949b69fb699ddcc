import copy
import random

import pytest

from budgets.accounting.metering import Fund, FundedRun, Switch, meter


def test_a_run_past_its_slice_turns_spare_at_the_second_that_the_balance_ends():
    fund = Fund(1, starts_at=0, ends_at=9999, left=1001)
    assert meter([fund], [FundedRun(7, 2, fund, slice_ends_at=100, grace_s=10)], 0, 5000) == [
        Switch(7, 500, None)
    ]
    assert (fund.left, fund.spent_at) == (1, 500)


def test_what_is_set_aside_for_one_slice_is_not_spent_by_another_run():
    fund = Fund(1, starts_at=0, ends_at=9999, left=1100)
    protected, open_run = FundedRun(1, 1, fund, 990, grace_s=10), FundedRun(2, 1, fund, 0, grace_s=10)
    assert meter([fund], [protected, open_run], 0, 5000) == [Switch(2, 100, None), Switch(1, 1000, None)]
    assert fund.left == 0


def test_hours_that_lapse_first_are_spent_first():
    late, early = Fund(1, 0, 9999, left=500), Fund(2, 0, 5000, left=100)
    switches = meter([late, early], [FundedRun(7, 1, late, 0, 0)], 0, 300)
    assert switches == [Switch(7, 0, 2), Switch(7, 100, 1)]


def test_a_slice_that_outlives_its_allocation_is_paid_from_what_was_set_aside():
    ending, tiny = Fund(1, 0, 100, left=5000), Fund(2, 100, 9999, left=10)
    meter([ending, tiny], [FundedRun(7, 1, ending, slice_ends_at=1000, grace_s=60)], 0, 5000)
    assert (ending.left, tiny.left) == (4000, 0)


def random_project(chance):
    funds = [Fund(0, 0, chance.randint(1, 400), chance.randint(0, 900))]
    for number in range(1, chance.randint(1, 3)):
        start = chance.choice([0, funds[-1].ends_at, chance.randint(0, 300)])
        funds.append(Fund(number, start, start + chance.randint(1, 400), chance.randint(1, 900)))
    holders = [
        FundedRun(run, chance.randint(1, 4), funds[0], chance.randint(0, 150), chance.randint(0, 9))
        for run in range(chance.randint(1, 4))
    ]
    for holder in holders:
        holder.ended_at = chance.choice([None, chance.randint(1, 400)])
    return funds, holders


@pytest.mark.parametrize("seed", range(150))
def test_metering_at_once_equals_metering_second_by_second(seed):
    funds, holders = random_project(random.Random(seed))
    stepped_funds, stepped_holders = copy.deepcopy((funds, holders))
    at_once, stepped = meter(funds, holders, 0, 400), []
    for second in range(400):
        stepped += meter(stepped_funds, stepped_holders, second, second + 1)
        spare = {switch.run_id for switch in stepped if switch.allocation_id is None}
        stepped_holders = [holder for holder in stepped_holders if holder.run_id not in spare]

    assert stepped == at_once
    assert [fund.left for fund in stepped_funds] == [fund.left for fund in funds]
