from decimal import Decimal

import pytest
from django.core.exceptions import PermissionDenied

from budgets import permissions
from budgets.accounting.periods import Period
from budgets.models import Allocation, Request
from budgets.selectors.balances import balance_of
from budgets.services import accounts, decisions
from budgets.services.standing_approvals import set_standing_approval
from gpuportal.core import audit
from gpuportal.core.errors import Conflict, Refused
from tests.budgets.together import together
from tests.lab import HOUR, days, news


def test_approval_gives_an_allocation_its_weight_and_a_ledger_entry(lab):
    asked = lab.ask(lab.bob, lab.vision, hours=7200)
    assert permissions.inbox(lab.director) == [asked]
    assert "bob asks for 7,200 GPU-hours" in news(lab.director)[0]

    allocation = decisions.approve_request(actor=lab.director, request=asked, reason="Good luck.")

    assert balance_of(allocation).weight == 10
    assert list(allocation.entries.values_list("kind", "gpu_seconds")) == [("grant", 7200 * HOUR)]
    assert news(lab.bob) == ["director approved 7,200 GPU-hours for vision, 1 Mar to 30 Mar 2027. Good luck."]
    assert permissions.inbox(lab.director) == []


def test_only_people_in_the_account_can_ask(lab):
    with pytest.raises(PermissionDenied):
        lab.ask(lab.bob, lab.chat)


def test_a_manager_decides_for_children_only(lab):
    lab.fund(lab.language, 8)
    for_chat, for_vision = lab.ask(lab.alice, lab.chat), lab.ask(lab.bob, lab.vision)
    for actor, asked in [(lab.director, for_chat), (lab.manager, for_vision), (lab.amir, for_chat)]:
        with pytest.raises(PermissionDenied):
            decisions.approve_request(actor=actor, request=asked)
    assert decisions.approve_request(actor=lab.manager, request=for_chat).account == lab.chat


def test_a_managers_own_request_goes_one_level_up(lab):
    lab.fund(lab.language, 8)
    accounts.set_member(actor=lab.manager, account=lab.chat, user=lab.manager)
    asked = lab.ask(lab.manager, lab.chat)
    with pytest.raises(PermissionDenied, match="own request"):
        decisions.approve_request(actor=lab.manager, request=asked)
    assert permissions.inbox(lab.director) == [asked]


def test_at_the_root_an_own_request_goes_to_another_manager_if_there_is_one(lab):
    accounts.set_member(actor=lab.director, account=lab.vision, user=lab.director)
    alone = lab.ask(lab.director, lab.vision)
    decisions.approve_request(actor=lab.director, request=alone)
    assert audit.history(alone).last().details["decided_own_request"]

    accounts.set_member(actor=lab.director, account=lab.root, user=lab.outsider, role="manager")
    asked = lab.ask(lab.director, lab.vision)
    assert (permissions.inbox(lab.director), permissions.inbox(lab.outsider)) == ([], [asked])


@pytest.mark.parametrize("hours", [-5, 0, Decimal("NaN"), float("inf"), 1e30, 16 * 720 + 1])
def test_impossible_amounts_are_refused(lab, hours):
    with pytest.raises(Refused) as refusal:
        lab.ask(lab.bob, lab.vision, hours=hours)
    assert refusal.value.field == "gpu_hours"


@pytest.mark.parametrize(
    ("count", "after", "field"), [(0, 0, "last_day"), (5, -1, "first_day"), (5000, 0, "last_day")]
)
def test_impossible_periods_are_refused(lab, count, after, field):
    with pytest.raises(Refused) as refusal:
        lab.ask(lab.bob, lab.vision, period=days(count, after=after))
    assert refusal.value.field == field


def test_exactly_the_managers_figures_are_stored(lab):
    asked = lab.ask(lab.bob, lab.vision, hours=7200)
    allocation = decisions.approve_request(actor=lab.director, request=asked, period=days(10), gpu_hours=480)
    assert (allocation.period, allocation.granted, balance_of(allocation).weight) == (days(10), 480 * HOUR, 2)
    assert Request.objects.get().gpu_seconds == 7200 * HOUR


def test_a_refusal_from_a_page_opened_before_the_approval_changes_nothing(lab):
    asked = lab.ask(lab.bob, lab.vision)
    decisions.approve_request(actor=lab.director, request=asked)
    with pytest.raises(Conflict, match="already approved by director"):
        decisions.refuse_request(actor=lab.director, request=asked, reason="No.")
    assert Request.objects.get().state == "approved"


def test_a_refusal_needs_a_reason(lab):
    with pytest.raises(Refused, match="reason"):
        decisions.refuse_request(actor=lab.director, request=lab.ask(lab.bob, lab.vision), reason=" ")


def test_a_request_can_be_approved_until_the_last_second_of_its_period(lab):
    in_time, late = (lab.ask(lab.bob, lab.vision, hours=24, period=days(1)) for _ in range(2))
    lab.sleep("14h 59m 59s")
    assert decisions.approve_request(actor=lab.director, request=in_time).state == "active"
    lab.sleep("1s")
    with pytest.raises(Refused, match="over"):
        decisions.approve_request(actor=lab.director, request=late)


def test_a_manager_cannot_backdate_a_period_to_thin_its_weight(lab):
    asked = lab.ask(lab.bob, lab.vision)
    backdated = Period(days(1, after=-300).first_day, asked.last_day)
    with pytest.raises(Refused, match="today or later"):
        decisions.approve_request(actor=lab.director, request=asked, period=backdated)


@pytest.mark.django_db(transaction=True)
def test_two_approvals_at_once_with_room_for_one(lab):
    accounts.set_member(actor=lab.director, account=lab.root, user=lab.outsider, role="manager")
    first, second = lab.ask(lab.bob, lab.vision, hours=7200), lab.ask(lab.manager, lab.language, hours=7200)

    results = together(
        lambda: decisions.approve_request(actor=lab.director, request=first),
        lambda: decisions.approve_request(actor=lab.outsider, request=second),
    )

    assert Allocation.objects.count() == 1
    [refusal] = [result for result in results if isinstance(result, Refused)]
    assert "has 6 GPUs left" in str(refusal)


@pytest.mark.django_db(transaction=True)
def test_requests_at_the_same_moment_share_one_standing_approval(lab):
    lab.fund(lab.language, 8)
    set_standing_approval(actor=lab.manager, account=lab.language, pool=lab.pool, gpu_hours=100)
    asked = together(*[lambda: lab.ask(lab.alice, lab.chat, 60)] * 3)
    assert sorted(each.state for each in asked) == ["approved", "pending", "pending"]
