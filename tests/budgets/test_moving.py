"""Handing back, transferring and lending, and rule 1 through all of it."""

import contextlib
import random

import pytest
from django.core.exceptions import PermissionDenied

from budgets.accounting.weights import granted_weight
from budgets.models import Account, Allocation
from budgets.selectors.balances import balance_of
from budgets.selectors.shares import shares
from budgets.services import accounts, decisions, loans, moving
from gpuportal.core import clock
from gpuportal.core.clock import to_seconds
from gpuportal.core.errors import Refused
from gpuportal.core.lib.durations import DAY
from tests.budgets.together import together
from tests.lab import HOUR, charged, days, last_run, news


def weights(lab, *wanted):
    found = shares(lab.pool, clock.now(), 7 * DAY)
    return [round(found[account.pk].weight, 6) for account in wanted]


@pytest.fixture
def halves(lab):
    """chat and speech each have 4 of language's 8 GPUs. It is midnight, and 20 days are left."""
    lab.fund(lab.language, 8)
    both = lab.fund(lab.chat, 4), lab.fund(lab.speech, 4)
    lab.sleep("9d 15h")
    return both


def test_a_transfer_moves_hours_and_their_weight_from_now_on(lab, halves):
    chats, _ = halves
    received = moving.transfer(
        actor=lab.manager, allocation=chats, to=lab.speech, gpu_hours=480, reason="Deadline."
    )

    assert weights(lab, lab.chat, lab.speech) == [3, 5]
    assert (received.granted, balance_of(chats).left) == (480 * HOUR, (2880 - 480) * HOUR)
    assert shares(lab.pool, clock.now(), 7 * DAY)[lab.chat.pk].entitled == 4 * 7 * DAY
    assert (
        news(lab.alice)
        == news(lab.sam)
        == ["manager moved 480 GPU-hours from language/chat to language/speech. Deadline."]
    )


def test_hours_meant_for_time_that_has_passed_cannot_be_moved(lab, halves):
    chats, _ = halves
    with pytest.raises(Refused, match="From 0 to 1,920 GPU-hours"):
        moving.hand_back(actor=lab.alice, allocation=chats, gpu_hours=1921)
    moving.hand_back(actor=lab.alice, allocation=chats)
    assert (weights(lab, lab.chat), balance_of(chats).left) == ([0], 960 * HOUR)
    assert lab.fund(lab.speech, 4, period=days(20))


def test_what_a_running_slice_has_set_aside_cannot_be_moved(lab):
    allocation = lab.fund(lab.vision, hours=100)
    job = lab.start(lab.bob, gpus=8, slice="8h", grace_s=0)
    moving.hand_back(actor=lab.bob, allocation=allocation)
    lab.wait("9h")
    assert (charged(allocation), allocation.granted, last_run(job).funded) == (64 * HOUR, 64 * HOUR, False)


def test_a_group_can_move_only_what_it_has_not_granted_on(lab, halves):
    with pytest.raises(Refused, match="Nothing of this allocation is left"):
        moving.hand_back(actor=lab.manager, allocation=lab.language.allocations.get())


def test_members_hand_back_only_while_their_project_has_no_manager(lab, halves):
    accounts.set_member(actor=lab.manager, account=lab.chat, user=lab.amir, role="manager")
    with pytest.raises(PermissionDenied):
        moving.hand_back(actor=lab.alice, allocation=halves[0])
    assert moving.hand_back(actor=lab.amir, allocation=halves[0], gpu_hours=1)


def test_only_a_sibling_can_receive(lab, halves):
    for stranger in (lab.vision, lab.chat, lab.language):
        with pytest.raises(Refused, match="another account in language"):
            moving.transfer(actor=lab.manager, allocation=halves[0], to=stranger, reason="Why not.")


def test_lent_weight_returns_by_itself_and_no_hours_move(lab, halves):
    chats, speechs = halves
    loans.lend(actor=lab.alice, allocation=chats, to=lab.speech, weight=3, period=days(7, after=2))

    for pause, expected in [
        ("1d 23h 59m 59s", [4, 4]),
        ("1s", [1, 7]),
        ("6d 23h 59m 59s", [1, 7]),
        ("1s", [4, 4]),
    ]:
        lab.sleep(pause)
        assert weights(lab, lab.chat, lab.speech) == expected
    assert balance_of(chats).left == balance_of(speechs).left == 2880 * HOUR


@pytest.mark.parametrize(
    ("weight", "count", "message"),
    [(5, 7, "has 4 GPUs to lend"), (1, 21, "has 0 GPUs"), (0, 1, "more than 0")],
)
def test_a_loan_must_fit_the_lender(lab, halves, weight, count, message):
    with pytest.raises(Refused, match=message):
        loans.lend(actor=lab.alice, allocation=halves[0], to=lab.speech, weight=weight, period=days(count))


def assert_rule_1(lab):
    now = to_seconds(clock.now())
    for parent in Account.objects.filter(is_project=False):
        children = granted_weight(Allocation.objects.filter(account__parent=parent))
        own = granted_weight(parent.allocations.all())
        for step in (children - own).steps(now, now + 400 * DAY):
            assert step.level <= (lab.pool.gpus if parent.is_root else 0) + 1e-5
    for allocation in Allocation.objects.all():
        assert sum(rate.gpu_seconds for rate in allocation.rates.all()) == pytest.approx(
            allocation.granted, abs=1
        )
        assert granted_weight([allocation]).lowest(now, now + 400 * DAY).level >= -1e-5
        assert allocation.granted >= charged(allocation)


def random_change(lab, chance):
    """A function that tries one change, as whoever may make it."""
    account = chance.choice(list(Account.objects.exclude(parent=None).order_by("id")))
    actor, period = lab.funder_of(account), days(chance.randint(1, 30), after=chance.choice([0, 0, 3, 10]))
    sibling = chance.choice(list(account.parent.children.order_by("id")))
    allocation = chance.choice([None, *account.allocations.order_by("id")])
    weight, hours = chance.choice([0.5, 1, 2, 4, 7]), chance.choice([None, 10, 300])
    group = chance.choice(list(Account.objects.filter(is_project=False).order_by("id")))

    def approve():
        asked = lab.ask(
            account.memberships.earliest("id").user,
            account,
            hours=weight * period.seconds / HOUR,
            period=period,
        )
        decisions.approve_request(
            actor=actor, request=asked, take_from=sibling.allocations.order_by("id").last()
        )

    changes = [lambda: lab.fund(account, weight, period=period), approve]
    if allocation:
        changes += [
            lambda: lab.cut(allocation, chance.choice([0, weight])),
            lambda: moving.hand_back(actor=actor, allocation=allocation, gpu_hours=hours),
            lambda: moving.transfer(
                actor=actor, allocation=allocation, to=sibling, gpu_hours=hours, reason="Test."
            ),
            lambda: loans.lend(actor=actor, allocation=allocation, to=sibling, weight=weight, period=period),
            lambda: accounts.move_account(actor=lab.director, account=account, parent=group),
        ]
    change = chance.choice(changes)

    def attempt():
        # A move by another thread can leave the chosen actor without the right.
        with contextlib.suppress(PermissionDenied):
            change()

    return attempt


@pytest.mark.parametrize("seed", range(4))
def test_rule_1_holds_through_random_changes(lab, seed):
    chance = random.Random(seed)
    lab.fund(lab.language, 10)
    for _ in range(50):
        with contextlib.suppress(Refused):
            random_change(lab, chance)()
        lab.sleep(chance.choice(["1s", "5h"]))
        assert_rule_1(lab)
    assert Allocation.objects.count() > 4


@pytest.mark.django_db(transaction=True)
def test_rule_1_holds_when_changes_race(lab):
    chance = random.Random(0)
    lab.fund(lab.language, 10)
    for _ in range(12):
        together(*(random_change(lab, chance) for _ in range(5)))
        assert_rule_1(lab)
    assert Allocation.objects.count() > 4


@pytest.mark.django_db(transaction=True)
def test_the_same_hours_cannot_be_transferred_twice_at_once(lab, halves):
    def transfer_all():
        return moving.transfer(
            actor=lab.manager, allocation=halves[0], to=lab.speech, gpu_hours=1920, reason="Test."
        )

    results = together(transfer_all, transfer_all)
    assert sorted(type(result).__name__ for result in results) == ["Allocation", "Refused"]


@pytest.fixture
def loan(lab, halves):
    """chat lends speech all of its 4 GPUs for a week."""
    loans.lend(actor=lab.alice, allocation=halves[0], to=lab.speech, weight=4, period=days(7))
    return halves


def test_ending_a_lender_ends_its_loan_and_returns_all_its_hours(lab, loan):
    lab.cut(loan[0], 0)
    assert weights(lab, lab.chat, lab.speech) == [0, 4]
    assert lab.fund(lab.speech, 4, period=days(20))


def test_ending_a_borrower_returns_the_weight_to_its_lender(lab, loan):
    lab.cut(loan[1], 0)
    assert weights(lab, lab.chat, lab.speech) == [4, 0]


def test_a_borrower_can_give_up_only_what_is_its_own(lab, loan):
    moving.hand_back(actor=lab.sam, allocation=loan[1])
    assert (weights(lab, lab.speech), balance_of(loan[1]).left) == ([4], 960 * HOUR)
    with pytest.raises(Refused, match="has 0 GPUs to lend"):
        loans.lend(actor=lab.sam, allocation=loan[1], to=lab.chat, weight=1, period=days(1))


def test_a_group_hands_back_all_the_weight_that_it_has_not_granted_on(lab):
    allocation = lab.fund(lab.language, 8)
    lab.fund(lab.chat, 3)
    lab.sleep("10d")
    moving.hand_back(actor=lab.manager, allocation=allocation)
    assert weights(lab, lab.language) == [3]
