"""Whoever heard of a thing hears when it is undone."""

import pytest

from budgets.services import accounts, decisions, requests
from tests.lab import news


def test_a_move_is_told_to_the_project_and_to_both_parents(lab):
    group = lab.add_account("applied", lab.root, manager=lab.outsider)
    lab.ask(lab.alice, lab.chat)
    accounts.move_account(actor=lab.director, account=lab.chat, parent=group)
    told = "director moved language/chat from language to applied. Its path is now applied/chat."
    assert news(lab.amir)[-1] == news(lab.manager)[-1] == told
    assert news(lab.outsider) == [told, "alice asks for 720 GPU-hours of h100 for applied/chat."]


def test_archiving_is_told_to_the_accounts_people(lab):
    accounts.archive_account(actor=lab.manager, account=lab.speech)
    assert news(lab.sam) == ["manager archived language/speech."]


def test_a_withdrawal_is_told_to_the_deciders_unless_it_was_a_draft(lab):
    for draft in (True, False):
        requests.withdraw_request(actor=lab.bob, request=lab.ask(lab.bob, lab.vision, draft=draft))
    assert news(lab.director)[1:] == ["bob withdrew the request for vision."]


def test_a_decision_is_told_to_the_other_deciders(lab):
    accounts.set_member(actor=lab.director, account=lab.root, user=lab.outsider, role="manager")
    decisions.refuse_request(actor=lab.director, request=lab.ask(lab.bob, lab.vision), reason="No.")
    assert news(lab.outsider)[-1] == "director refused the request for vision. No."


@pytest.fixture
def passed_up(lab):
    asked = lab.ask(lab.alice, lab.chat)
    return asked, decisions.pass_up(actor=lab.manager, request=asked)


def test_withdrawing_a_request_that_was_passed_up_is_told_above(lab, passed_up):
    requests.withdraw_request(actor=lab.alice, request=passed_up[0])
    told = (
        "alice withdrew the request for language/chat. "
        "The request for language was made for that one, and may no longer be needed."
    )
    assert news(lab.manager)[1:] == news(lab.director)[1:] == [told]


def test_withdrawing_what_was_passed_up_is_told_on_both_sides(lab, passed_up):
    requests.withdraw_request(actor=lab.manager, request=passed_up[1])
    assert news(lab.alice)[-1] == news(lab.director)[-1] == "manager withdrew the request for language."


def test_a_refusal_above_is_told_to_the_first_asker(lab, passed_up):
    decisions.refuse_request(actor=lab.director, request=passed_up[1], reason="Full.")
    assert news(lab.alice)[-1] == "director refused the request for language. Full."
