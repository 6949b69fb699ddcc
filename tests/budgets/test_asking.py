"""Drafts, edits, follow-ups, new projects, and what a manager can do where there is no room."""

import pytest
from django.core.exceptions import PermissionDenied

from budgets import permissions
from budgets.accounting.amounts import Amount, amount_from
from budgets.accounting.capacity import room_in
from budgets.models import Account, Allocation, Request
from budgets.selectors.balances import balance_of
from budgets.selectors.follow_ups import suggest
from budgets.selectors.shares import shares
from budgets.services import accounts, decisions, requests
from gpuportal.core import clock
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.lib.durations import DAY
from tests.lab import HOUR, charged, days, last_run, news


def story(asked):
    return [(remark.author.username, remark.step, remark.text) for remark in asked.remarks.order_by("id")]


@pytest.mark.parametrize(("value", "unit"), [(1440, "gpu_hours"), (2, "gpus"), (25, "percent")])
def test_an_amount_is_the_same_however_it_is_given(lab, value, unit):
    lab.fund(lab.language, 8)
    assert amount_from(value, unit, room_in(lab.language, lab.pool, days(30))) == Amount(1440, 2, 25)


def test_a_percentage_of_nothing_is_refused(lab):
    with pytest.raises(Refused, match="no weight in this period"):
        amount_from(25, "percent", room_in(lab.language, lab.pool, days(30)))


def test_a_draft_is_private_and_reaches_nobody_until_it_is_sent(lab):
    draft = lab.ask(lab.bob, lab.vision, purpose="", draft=True)
    assert (list(Request.objects.visible_to(lab.director)), news(lab.director)) == ([], [])
    with pytest.raises(Conflict, match="has not been sent"):
        decisions.approve_request(actor=lab.director, request=draft)
    with pytest.raises(Refused, match="what the hours are for"):
        requests.edit_request(actor=lab.bob, request=draft)

    requests.edit_request(actor=lab.bob, request=draft, purpose="Depth.")
    assert permissions.inbox(lab.director) == [draft]


def test_a_request_goes_back_for_changes_and_comes_again(lab):
    asked = lab.ask(lab.bob, lab.vision, hours=7200)
    decisions.ask_for_changes(actor=lab.director, request=asked, reason="Half of that?")
    assert permissions.inbox(lab.director) == []
    requests.comment(actor=lab.bob, request=asked, text="Half will do.")
    requests.edit_request(actor=lab.bob, request=asked, gpu_hours=3600)
    decisions.approve_request(actor=lab.director, request=asked)

    assert story(asked) == [
        ("bob", "asked for 7,200 GPU-hours of h100, 1 Mar to 30 Mar 2027", ""),
        ("director", "asked for changes to the request for vision", "Half of that?"),
        ("bob", "", "Half will do."),
        ("bob", "now asks for 3,600 GPU-hours of h100, 1 Mar to 30 Mar 2027", ""),
        ("director", "approved 3,600 GPU-hours for vision, 1 Mar to 30 Mar 2027", ""),
    ]
    assert "bob commented on the request for vision: Half will do." in news(lab.director)


def test_a_request_that_was_edited_meanwhile_is_not_decided(lab):
    seen = lab.ask(lab.bob, lab.vision)
    requests.edit_request(actor=lab.bob, request=seen, gpu_hours=7200)
    with pytest.raises(Conflict, match="edited after you opened it"):
        decisions.approve_request(actor=lab.director, request=seen, version=seen.version)
    assert not Allocation.objects.exists()


def test_a_withdrawn_request_is_closed(lab):
    asked = requests.withdraw_request(actor=lab.bob, request=lab.ask(lab.bob, lab.vision))
    with pytest.raises(Conflict, match="already withdrawn by bob"):
        requests.edit_request(actor=lab.bob, request=asked, gpu_hours=1)


def test_a_request_that_is_approved_late_keeps_the_weight_that_was_asked(lab):
    asked = lab.ask(lab.bob, lab.vision, hours=2880)
    lab.sleep("3d")
    allocation = decisions.approve_request(actor=lab.director, request=asked)
    assert (allocation.period, balance_of(allocation).weight) == (days(27), 4)


def test_a_manager_asks_their_own_parent_in_the_same_way(lab):
    asked = lab.ask(lab.manager, lab.language, hours=5760)
    assert decisions.approve_request(actor=lab.director, request=asked).account == lab.language


def test_any_of_several_managers_decides(lab):
    lab.fund(lab.language, 8)
    accounts.set_member(actor=lab.director, account=lab.language, user=lab.outsider, role="manager")
    asked = lab.ask(lab.alice, lab.chat)
    assert permissions.inbox(lab.manager) == permissions.inbox(lab.outsider) == [asked]
    assert decisions.approve_request(actor=lab.outsider, request=asked)


def test_a_proposed_project_is_created_by_its_approval_and_not_before(lab):
    lab.fund(lab.language, 1)
    too_much = lab.ask(lab.outsider, lab.language, hours=7200, new_project="code")
    with pytest.raises(Refused, match="has 1 GPU left"):
        decisions.approve_request(actor=lab.manager, request=too_much)
    assert not Account.objects.filter(name="code").exists()

    project = decisions.approve_request(actor=lab.manager, request=too_much, gpu_hours=720).account
    assert (project.path, project.is_project, permissions.manages(lab.outsider, project)) == (
        "language/code",
        True,
        True,
    )


@pytest.mark.parametrize("name", ["CHAT", "a/b"])
def test_a_proposed_name_is_checked_at_once(lab, name):
    with pytest.raises(Refused) as refusal:
        lab.ask(lab.outsider, lab.language, new_project=name)
    assert refusal.value.field == "new_project"


def follow_up(lab, kind, allocation):
    usual = suggest(kind, allocation)
    asked = lab.ask(
        lab.bob, lab.vision, hours=usual.gpu_hours, period=usual.period, kind=kind, based_on=allocation
    )
    return decisions.approve_request(actor=lab.director, request=asked)


def test_a_top_up_revives_a_spent_allocation_without_rewriting_its_past(lab):
    allocation = lab.fund(lab.vision, 1)
    job = lab.start(lab.bob, gpus=15)
    lab.wait("4d")  # it is spent after two days
    asked = lab.ask(lab.bob, lab.vision, hours=26 * 24, period=days(26), kind="top_up", based_on=allocation)

    assert decisions.approve_request(actor=lab.director, request=asked) == allocation
    lab.dispatch()

    assert (charged(allocation), allocation.state, last_run(job).funded) == (720 * HOUR, "active", True)
    share = shares(lab.pool, clock.now(), 4 * DAY)[lab.vision.pk]
    assert (share.weight, share.entitled) == (2, 2 * DAY)


def test_a_top_up_is_prefilled_with_what_the_present_pace_lacks(lab):
    allocation = lab.fund(lab.vision, 2)
    lab.start(lab.bob, gpus=3)
    lab.wait("10d")
    assert suggest("top_up", allocation).gpu_hours == 3 * (720 - 9) - 2 * 720


def test_an_extension_keeps_unspent_hours_and_a_renewal_does_not(lab):
    allocation = lab.fund(lab.vision, 2)
    extended = follow_up(lab, "extension", allocation)
    assert (extended, extended.period, extended.granted) == (allocation, days(44), 2 * 44 * DAY)

    renewed = follow_up(lab, "renewal", extended)
    assert (renewed.period, balance_of(renewed).weight, renewed.granted) == (
        days(44, after=44),
        2,
        2 * 44 * DAY,
    )


@pytest.mark.parametrize(("kind", "period"), [("top_up", (31, 0)), ("extension", (5, 32)), ("new", (5, 0))])
def test_a_follow_up_must_fit_its_allocation(lab, kind, period):
    with pytest.raises(Refused):
        lab.ask(
            lab.bob,
            lab.vision,
            hours=1,
            period=days(period[0], after=period[1]),
            kind=kind,
            based_on=lab.fund(lab.vision, 2),
        )


def test_a_follow_up_cannot_name_another_accounts_allocation(lab):
    with pytest.raises(Refused, match="is that of language"):
        lab.ask(lab.bob, lab.vision, kind="top_up", based_on=lab.fund(lab.language, 2))


@pytest.fixture
def no_room(lab):
    """language has 8 GPUs, speech has 7 of them, and chat asks for 3."""
    lab.fund(lab.language, 8)
    return lab.fund(lab.speech, 7), lab.ask(lab.alice, lab.chat, hours=3 * 720)


def test_what_is_missing_can_be_taken_from_a_named_sibling(lab, no_room):
    siblings, asked = no_room
    granted = decisions.approve_request(actor=lab.manager, request=asked, take_from=siblings)

    assert balance_of(granted).weight == 3
    assert balance_of(siblings).allocation.granted == pytest.approx(5 * 720 * HOUR, abs=1)
    assert balance_of(siblings).weight == pytest.approx(5, abs=0.03)
    assert "took 1,440 GPU-hours from language/speech. To make room for language/chat" in news(lab.sam)[-1]


def test_nothing_is_taken_from_a_sibling_that_has_too_little_or_from_a_stranger(lab, no_room):
    siblings, asked = no_room
    lab.start(lab.sam, gpus=16)
    lab.wait("12d")
    for allocation, message in [
        (siblings, "does not have them"),
        (lab.fund(lab.vision, 8), "another account in"),
    ]:
        with pytest.raises(Refused, match=message):
            decisions.approve_request(actor=lab.manager, request=asked, take_from=allocation)
    assert balance_of(siblings).weight == 7


def test_passing_up_asks_the_parent_for_just_what_is_missing(lab, no_room):
    _, asked = no_room
    upward = decisions.pass_up(actor=lab.manager, request=asked, reason="Worth it.")
    assert (upward.account, upward.weight, permissions.inbox(lab.director)) == (lab.language, 2, [upward])
    assert upward.based_on == lab.language.allocations.get()
    with pytest.raises(Conflict, match="already been passed up"):
        decisions.pass_up(actor=lab.manager, request=asked)
    with pytest.raises(PermissionDenied):
        decisions.approve_request(actor=lab.director, request=asked)

    decisions.approve_request(actor=lab.director, request=upward)
    assert "director approved 1,440 GPU-hours for language" in news(lab.manager)[-1]
    assert balance_of(decisions.approve_request(actor=lab.manager, request=asked)).weight == 3


def test_there_is_nothing_above_the_root(lab):
    lab.fund(lab.language, 16)
    with pytest.raises(Refused, match="nobody to pass it up to"):
        decisions.pass_up(actor=lab.director, request=lab.ask(lab.bob, lab.vision))


def test_a_request_that_is_passed_up_late_asks_for_the_same_missing_weight(lab, no_room):
    lab.sleep("20d")
    assert decisions.pass_up(actor=lab.manager, request=no_room[1]).weight == pytest.approx(2)
