"""A change does what its form said: taking from a sibling, cutting, extending and recalling."""

import html
import re

import pytest
from django.utils.html import strip_tags

from budgets.models import Allocation, Rate
from budgets.selectors.balances import balance_of
from budgets.services import accounts, decisions, loans, moving, requests
from gpuportal.core import audit
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.models import Notification
from tests.lab import HOUR, days, news

HTMX = {"HX-Request": "true"}
WEEK = {"first_day": "2027-03-01", "last_day": "2027-03-07"}


def words(response):
    return " ".join(html.unescape(strip_tags(response.text.replace("><", "> <"))).split())


def weight(allocation):
    return round(balance_of(allocation).weight, 6)


@pytest.mark.parametrize(("count", "pause"), [(30, "1s"), (1, "1s"), (2, "14h 59m")])
def test_a_sibling_loses_what_the_asker_gains_at_any_time_of_day(lab, count, pause):
    lab.fund(lab.language, 8)
    sibling = lab.fund(lab.speech, 8)
    lab.sleep(pause)
    asked = lab.ask(lab.alice, lab.chat, hours=4 * 24 * count, period=days(count))
    gained = decisions.approve_request(actor=lab.manager, request=asked, take_from=sibling)
    assert (weight(gained), weight(sibling)) == (4, 4)
    assert sibling.granted - balance_of(sibling).allocation.granted == gained.granted == 4 * 24 * count * HOUR


def test_the_decision_page_offers_only_siblings_that_can_give(lab, browse):
    lab.fund(lab.language, 8)
    lab.fund(lab.chat, 8)
    sliced, free = (lab.add_account(name, lab.root, members=[lab.outsider]) for name in ("sliced", "free"))
    lab.fund(sliced, 4, period=days(1))
    giver = lab.fund(free, 4)
    lab.start(lab.outsider, gpus=8, slice="8h", project=sliced)
    asked = lab.ask(lab.bob, lab.vision, hours=48, period=days(1))

    director = browse(lab.director)
    assert [each.allocation for each in director.get(asked.get_absolute_url()).context["siblings"]] == [giver]
    figures = {"first_day": "2027-03-01", "last_day": "2027-03-01", "gpu_hours": 48, "take_from": giver.pk}
    shown = words(director.post(f"{asked.get_absolute_url()}fit/", figures))
    assert "Weight, 1 Mar to 1 Mar 2027 4 → 2 GPUs Weight, 2 Mar to 30 Mar 2027 4 GPUs" in shown
    assert "2,880 → 2,832" in shown


@pytest.fixture
def loan(lab):
    """chat has 10 GPUs, and lends 4 of them for a week to speech, which has 2."""
    lab.fund(lab.language, 12)
    lender, borrower = lab.fund(lab.chat, 10), lab.fund(lab.speech, 2)
    loans.lend(actor=lab.alice, allocation=lender, to=lab.speech, weight=4, period=days(7))
    return lender, borrower


def test_the_cut_page_shows_the_result_first_and_it_is_what_was_typed(lab, loan, browse):
    manager, url = browse(lab.manager), f"/allocations/{loan[0].pk}/cut/"
    assert "Its weight is 6 GPUs. It lends 4 GPUs to language/speech" in words(manager.get(url))
    stored = Rate.objects.count(), Notification.objects.count()
    shown = words(manager.post(url, {"weight": 5}, headers=HTMX))
    assert "1 Mar to 7 Mar 2027 6 → 5 GPUs Weight, 8 Mar to 30 Mar 2027 10 → 5 GPUs" in shown
    assert "7,200 → 4,281" in shown
    assert (Rate.objects.count(), Notification.objects.count()) == stored

    manager.post(url, {"weight": 5, "reason": "Less."})
    assert (weight(loan[0]), weight(loan[1]), balance_of(loan[0]).left) == (5, 6, 4281 * HOUR)
    assert news(lab.alice)[-1] == "manager cut the allocation of language/chat to 5 GPUs. Less."
    lab.sleep("7d")
    assert weight(loan[0]) == 5


@pytest.mark.parametrize(("typed", "lenders"), [(5, 6), (3, 7)])
def test_a_borrower_is_cut_to_what_was_typed_too(lab, loan, typed, lenders):
    lab.cut(loan[1], typed)
    assert (weight(loan[1]), weight(loan[0])) == (typed, lenders)


def test_a_cut_leaves_hours_for_the_weight_that_it_leaves(lab):
    allocation = lab.fund(lab.vision, 4)
    lab.start(lab.bob, gpus=16)
    lab.wait("7d")
    lab.cut(allocation, 2)
    assert (weight(allocation), balance_of(allocation).left) == (2, 96 * HOUR)


@pytest.mark.parametrize(
    ("path", "typed", "shown"),
    [
        ("allocations/{chat}/hand-back", {"gpu_hours": 71.1}, "6 → 5.9 GPUs"),
        ("allocations/{chat}/transfer", {"to": "{speech}", "gpu_hours": 711}, "a new allocation"),
        ("allocations/{chat}/transfer", {"to": "{speech}"}, "6 → 2 GPUs"),
        ("allocations/{chat}/lend", WEEK | {"to": "{speech}", "weight": 1}, "6 → 7 GPUs"),
        ("allocations/{chat}/lend", WEEK | {"to": "{speech}", "weight": 7}, "has 6 GPUs to lend"),
        ("allocations/{chat}/recall", WEEK | {"to": "{speech}"}, "6 → 10 GPUs"),
        ("accounts/{speech}/move", {"parent": "{root}"}, "language/speech → speech"),
        ("accounts/{vision}/grant", WEEK | {"pool": "{pool}", "gpu_hours": 168}, "7 Mar 2027 1 GPU"),
    ],
)
def test_each_form_shows_its_result_and_changes_nothing(lab, loan, browse, path, typed, shown):
    accounts.set_member(actor=lab.director, account=lab.language, user=lab.director, role="manager")
    ids = {name: getattr(lab, name).pk for name in ("speech", "root", "vision", "pool")} | {
        "chat": loan[0].pk
    }
    typed, rates = {name: str(value).format(**ids) for name, value in typed.items()}, Rate.objects.count()
    assert shown in words(browse(lab.director).post(f"/{path.format(**ids)}/", typed, headers=HTMX))
    assert Rate.objects.count() == rates


def test_the_api_says_what_a_change_would_do(lab, loan, api):
    asked = {"allocation": loan[0].pk, "to": "language/speech", "gpu_hours": 711, "reason": "A deadline."}
    source, made = api(lab.manager).post("/api/v1/previews/transfer/", asked).data
    assert [(step["before"], step["after"]) for step in source["weights"]] == [(6, 5), (10, 9)]
    assert (made["allocation"], made["left_gpu_seconds_before"]) == (None, 0)
    assert (made["left_gpu_seconds_after"], Allocation.objects.count()) == (711 * HOUR, 3)


def test_a_loan_is_recalled_from_its_allocations_page(lab, loan, browse):
    lab.sleep("1d")
    alice = browse(lab.alice)
    link = html.unescape(
        re.search(r'href="([^"]+/recall/[^"]+)"', alice.get(loan[0].get_absolute_url()).text)[1]
    )
    alice.post(link, alice.get(link).context["form"].initial | {"reason": "Sorry."})

    assert (weight(loan[0]), weight(loan[1])) == (10, 2)
    told = "alice recalled 4 GPUs that language/chat had lent to language/speech, 2 Mar to 7 Mar 2027. Sorry."
    assert news(lab.sam)[-1] == news(lab.amir)[-1] == told
    assert audit.history(loan[0]).last().action == "allocation.recall"


def test_the_last_days_of_a_loan_are_recalled_through_the_api(lab, loan, api):
    url, days_off = (
        f"/api/v1/allocations/{loan[0].pk}/recall/",
        {"to": "language/speech", "first_day": "2027-03-03"},
    )
    assert api(lab.alice).post(url, days_off).data["weight"] == 6
    assert api(lab.alice).post(url, days_off).status_code == 409
    lab.sleep("1d 15h")
    assert weight(loan[0]) == 10


def test_a_borrower_cannot_recall_what_it_borrowed(lab, loan):
    with pytest.raises(Conflict, match="Nothing of this allocation is lent"):
        loans.recall_loan(actor=lab.sam, allocation=loan[1], to=lab.chat, period=days(7))


def test_a_loan_that_was_granted_on_is_neither_recalled_nor_moved_away_from(lab):
    lender = lab.fund(lab.vision, 4)
    lab.fund(lab.language, 2)
    loans.lend(actor=lab.bob, allocation=lender, to=lab.language, weight=4, period=days(7))
    lab.fund(lab.chat, 6, period=days(7))
    with pytest.raises(Refused, match="language has granted on the weight that it borrowed"):
        loans.recall_loan(actor=lab.bob, allocation=lender, to=lab.language, period=days(7))
    group = lab.add_account("applied", lab.root, manager=lab.outsider)
    with pytest.raises(Refused, match="language has granted on the weight that it borrowed"):
        accounts.move_account(actor=lab.director, account=lab.language, parent=group, with_budget=True)


@pytest.mark.parametrize("how", ["end", "hand back", "move"])
def test_both_sides_hear_when_a_loan_ends_early(lab, loan, how):
    if how == "end":
        lab.cut(loan[0], 0)
    elif how == "move":
        accounts.move_account(actor=lab.director, account=lab.speech, parent=lab.root)
    else:
        moving.hand_back(actor=lab.manager, allocation=loan[0])
    for person in (lab.alice, lab.sam):
        assert sum("recalled 4 GPUs that language/chat had lent" in text for text in news(person)) == 1


@pytest.fixture
def extension(lab):
    """It is asked in time. vision's 7,200 hours are all unspent when their last day has passed."""
    allocation = lab.fund(lab.vision, 10)
    asked = lab.ask(
        lab.bob, lab.vision, 240, period=days(10, after=30), kind="extension", based_on=allocation
    )
    return allocation, asked


def test_an_extension_that_is_approved_after_the_last_day_keeps_the_unspent_hours(lab, extension):
    allocation, asked = extension
    lab.sleep("32d")
    assert decisions.approve_request(actor=lab.director, request=asked) == allocation
    assert (balance_of(allocation).left, weight(allocation)) == ((7200 + 8 * 24) * HOUR, 1)
    assert lab.start(lab.bob, gpus=16, slice="8h").runs.get().funded


def test_an_extension_that_is_sent_back_can_be_sent_again_after_the_last_day(lab, extension):
    allocation, asked = extension
    decisions.ask_for_changes(actor=lab.director, request=asked, reason="Fewer days?")
    lab.sleep("32d")
    requests.edit_request(actor=lab.bob, request=asked, period=days(3))
    assert decisions.approve_request(actor=lab.director, request=asked) == allocation


def test_an_extension_does_not_undo_a_cut_that_ended_its_allocation(lab, extension):
    allocation, asked = extension
    lab.sleep("10d")
    lab.cut(allocation, 0)
    assert decisions.approve_request(actor=lab.director, request=asked).granted == 240 * HOUR
    assert Allocation.objects.count() == 2


@pytest.mark.parametrize("kind", ["extension", "top_up", "renewal"])
@pytest.mark.parametrize("why", ["handed back", "shrunk"])
def test_a_follow_up_can_be_sent_as_it_is_prefilled(lab, browse, kind, why):
    allocation = lab.fund(lab.vision, 16)
    if why == "shrunk":
        lab.configure(gpus=2)
    else:
        moving.hand_back(actor=lab.bob, allocation=allocation)
    bob, url = browse(lab.bob), f"/allocations/{allocation.pk}/ask/{kind}/"
    initial = bob.get(url).context["form"].initial
    typed = {name: initial[name] for name in ("first_day", "last_day", "gpu_hours")}
    assert bob.post(url, typed | {"purpose": "More."}).status_code == 302


def test_a_loan_from_an_upcoming_allocation_is_prefilled_with_its_own_days(lab, browse):
    allocation = lab.fund(lab.vision, 4, period=days(30, after=10))
    initial = browse(lab.bob).get(f"/allocations/{allocation.pk}/lend/").context["form"].initial
    assert initial == vars(days(7, after=10))


def test_the_most_that_is_said_to_fit_does_fit(lab):
    lab.fund(lab.language, 4 - 1 / 7777)
    with pytest.raises(Refused, match=r"At most 2,879\.9 GPU-hours"):
        lab.fund(lab.chat, 4)
    assert lab.fund(lab.chat, hours=2879.9)


def test_a_member_cannot_undo_a_cut_by_recalling_a_loan(lab, loan):
    lab.cut(loan[0], 5)
    recall = {"allocation": loan[0], "to": lab.speech, "period": days(7)}

    with pytest.raises(Conflict, match="only a manager of language can recall"):
        loans.recall_loan(actor=lab.alice, **recall)
    assert weight(loans.recall_loan(actor=lab.manager, **recall)) == 9


def test_a_form_whose_result_is_out_of_date_changes_nothing(lab, loan, browse):
    manager, url, typed = (
        browse(lab.manager),
        f"/allocations/{loan[0].pk}/cut/",
        {"weight": 3, "reason": "Less."},
    )

    def shown():
        return re.search(r'"as_shown" value="(.*?)"', manager.post(url, typed, headers=HTMX).text)[1]

    earlier = shown()
    loans.lend(actor=lab.alice, allocation=loan[0], to=lab.speech, weight=1, period=days(3))

    assert "have changed meanwhile" in manager.post(url, typed | {"as_shown": earlier}).text
    assert weight(loan[0]) == 5
    manager.post(url, typed | {"as_shown": shown()})
    assert weight(loan[0]) == 3
