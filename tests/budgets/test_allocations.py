import pytest
from django.core.exceptions import PermissionDenied

from budgets.accounting.capacity import room_in
from budgets.models import LedgerEntry
from budgets.selectors.balances import balance_of
from budgets.selectors.shares import shares
from budgets.services import accounts, allocations
from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.lib.durations import DAY
from tests.lab import HOUR, days


def weight(lab, account):
    return shares(lab.pool, clock.now(), 7 * DAY)[account.pk].weight


def test_the_top_of_the_tree_can_have_all_that_the_pool_offers_and_no_more(lab):
    for _ in range(3):
        lab.fund(lab.vision, 16 / 3)
    with pytest.raises(Refused, match="Lab has 0 GPUs left"):
        lab.fund(lab.language, hours=1)


def test_children_can_have_all_of_their_parents_weight_and_no_more(lab):
    lab.fund(lab.language, 8)
    lab.sleep("3h")
    lab.fund(lab.chat, 5)
    with pytest.raises(Refused, match=r"language has 3 GPUs left on 1 Mar 2027\. At most 2,160 GPU-hours"):
        lab.fund(lab.speech, 4)
    assert balance_of(lab.fund(lab.speech, 3)).weight == 3


def test_a_grant_must_fit_at_every_instant_of_its_period(lab):
    lab.fund(lab.language, 8)
    lab.fund(lab.chat, 8, period=days(1, after=20))
    with pytest.raises(Refused, match="0 GPUs left on 21 Mar"):
        lab.fund(lab.speech, 1)
    with pytest.raises(Refused, match="0 GPUs left on 31 Mar"):
        lab.fund(lab.speech, 1, period=days(10, after=21))
    assert lab.fund(lab.speech, 8, period=days(20))


def test_a_child_can_span_two_of_its_parents_allocations(lab):
    lab.fund(lab.language, 8)
    lab.fund(lab.language, 8, period=days(30, after=30))
    lab.fund(lab.chat, 4, period=days(60))
    assert room_in(lab.language, lab.pool, days(30)).most_gpu_seconds == 4 * 30 * DAY
    assert lab.fund(lab.speech, 4, period=days(30, after=30))


def test_only_the_parents_manager_grants(lab):
    lab.fund(lab.language, 8)
    for actor in (lab.director, lab.alice):
        with pytest.raises(PermissionDenied):
            allocations.grant(actor=actor, account=lab.chat, pool=lab.pool, period=days(1), gpu_hours=1)


def test_a_cut_lowers_weight_and_hours_from_now_on(lab):
    allocation = lab.fund(lab.vision, 10)
    lab.sleep("9d 15h")
    allocation = lab.cut(allocation, 4)
    assert weight(lab, lab.vision) == 4
    assert allocation.granted == (10 * 30 - 6 * 20) * DAY
    assert shares(lab.pool, clock.now(), 7 * DAY)[lab.vision.pk].entitled == 10 * 7 * DAY
    assert lab.fund(lab.language, 12, period=days(20))


def test_a_parent_cannot_be_cut_below_what_it_granted(lab):
    parent = lab.fund(lab.language, 8)
    lab.fund(lab.chat, 6)
    with pytest.raises(Refused, match="1 GPU more weight"):
        lab.cut(parent, 5)
    assert weight(lab, lab.language) == 8


def test_an_allocation_can_be_ended_before_it_begins(lab):
    allocation = lab.cut(lab.fund(lab.vision, 16, period=days(5, after=5)), 0)
    assert (allocation.state, allocation.granted) == ("ended", 0)
    assert lab.fund(lab.language, 16)


def test_an_allocation_ends_without_any_task_running(lab):
    allocation = lab.fund(lab.vision, 4, period=days(1))
    lab.sleep("15h")
    assert (allocation.state, weight(lab, lab.vision)) == ("ended", 0)


@pytest.mark.parametrize("at_the_top", [False, True])
def test_hours_spent_early_do_not_come_back(lab, at_the_top):
    if at_the_top:
        lab.configure(gpus=4)
        project, user, sibling = lab.vision, lab.bob, lab.language
    else:
        lab.fund(lab.language, 4)
        project, user, sibling = lab.chat, lab.alice, lab.speech
    allocation = lab.fund(project, 4)
    lab.start(user, gpus=12)
    lab.wait("10d 15h")

    allocation = lab.cut(allocation, 0)

    assert allocation.granted == allocation.charged == 4 * 720 * HOUR
    with pytest.raises(Refused, match="only 0 GPU-hours left to grant"):
        lab.fund(sibling, 1, period=days(19))


def test_a_pool_that_shrinks_shares_the_shortfall_by_weight(lab):
    lab.fund_halves()
    lab.configure(gpus=12)
    assert [weight(lab, account) for account in (lab.language, lab.chat, lab.vision)] == [6, 6, 6]


def test_days_before_an_account_had_weight_count_at_todays(lab):
    lab.fund(lab.vision, 4)
    lab.sleep("1h")
    assert shares(lab.pool, clock.now(), 7 * DAY)[lab.vision.pk].entitled == 4 * 7 * DAY


def test_the_ledger_cannot_be_rewritten(lab):
    lab.fund(lab.vision, 4)
    with pytest.raises(TypeError):
        LedgerEntry.objects.update(gpu_seconds=0)
    with pytest.raises(TypeError):
        LedgerEntry.objects.get().delete()


def spend_early_and_end(lab, period):
    allocation = lab.fund(lab.chat, 8, period=period)
    lab.start(lab.alice, gpus=16)
    lab.wait(f"{period.days // 2}d 15h")
    lab.cut(allocation, 0)


def test_holds_across_two_of_the_parents_allocations(lab):
    for after in (0, 30):
        lab.fund(lab.language, 8, period=days(30, after=after))
    spend_early_and_end(lab, days(60))
    assert room_in(lab.language, lab.pool, days(20)).most_gpu_seconds == 0


def test_holds_when_the_project_then_moves_away(lab):
    lab.fund(lab.language, 8)
    spend_early_and_end(lab, days(30))
    accounts.move_account(actor=lab.director, account=lab.chat, parent=lab.root)
    assert room_in(lab.language, lab.pool, days(10)).most_gpu_seconds == 0


def test_a_groups_overlapping_allocations_share_the_use_below_it(lab):
    large, small = lab.fund(lab.language, 6), lab.fund(lab.language, 2)
    lab.fund(lab.chat, 8)
    lab.start(lab.alice, gpus=8)
    lab.sleep("10h")
    assert (balance_of(large).used, balance_of(small).used) == (60 * HOUR, 20 * HOUR)
