"""Every scene is two weeks into allocations of 30 days, so 15 days and 15 hours are left."""

from datetime import timedelta
from html import unescape

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from budgets.models import Allocation, Pool, Rate
from budgets.selectors.projections import projection
from budgets.services import loans, moving
from gpuportal.core import clock
from metrics import tasks
from metrics.advice.transfers import MOST_GIVING_GROUPS, advice_for
from metrics.models import WhatIf
from metrics.what_if.recent_workload import path_of
from scheduling.models import Demand, Job
from tests.lab import HOUR, days

HOURS_LEFT = 15 * 24 + 15


def has_asked(lab, project, gpus, *, since=14, until=0):
    """It has had a funded job in the queue between so many days ago."""
    job = Job.objects.first() or lab.submit(lab.alice, project=lab.chat)
    starts_at, ends_at = (clock.now() - timedelta(days=ago) for ago in (since, until))
    Demand.objects.create(
        job=job, pool=lab.pool, lineage=project.lineage, gpus=gpus, starts_at=starts_at, ends_at=ends_at
    )


def proposed(lab, group=None):
    transfers = advice_for(group or lab.language, lab.pool).transfers
    return [(each.allocation.account.name, each.to.account.name, each.gpu_hours) for each in transfers]


def make_all(lab, group, order=list):
    for each in order(advice_for(group, lab.pool).transfers):
        figures = {"to": each.to.account, "gpu_hours": each.gpu_hours, "reason": each.reason}
        moving.transfer(actor=lab.funder_of(each.to.account), allocation=each.allocation, **figures)


@pytest.fixture
def idle(lab):
    """chat has used nothing of its weight of 6, and speech has waited for 3 GPUs with a weight of 1."""
    lab.fund(lab.language, 8)
    allocation = lab.fund(lab.chat, 6)
    lab.fund(lab.speech, 1)
    lab.sleep("14d")
    has_asked(lab, lab.speech, 3)
    return allocation


def test_it_lists_both_sides_and_proposes_what_is_lacking_once(lab, idle):
    rates, advice = Rate.objects.count(), advice_for(lab.language, lab.pool)
    assert [each.gpu_seconds / HOUR for each in advice.lapsing] == [4320, 720]
    assert advice.lapsing[0].balance.allocation == idle
    assert [(each.account, each.appetite.waiting) for each in advice.waiting] == [(lab.speech, 3)]
    assert proposed(lab) == [("chat", "speech", 2 * HOURS_LEFT)]
    assert Rate.objects.count() == rates

    make_all(lab, lab.language)
    assert proposed(lab) == []


def test_real_use_counts_and_a_giver_keeps_more_than_its_pace(lab):
    lab.fund(lab.language, 8)
    lab.fund(lab.chat, 6)
    lab.start(lab.alice, 4)
    lab.wait("14d")
    has_asked(lab, lab.speech, 3)
    [lapsing] = advice_for(lab.language, lab.pool).lapsing
    assert (lapsing.pace, lapsing.gpu_seconds) == (4, (4320 - 4 * 14 * 24 - 4 * HOURS_LEFT) * HOUR)
    assert proposed(lab) == [("chat", "speech", HOURS_LEFT)]


def test_the_same_hours_are_not_promised_twice_and_last_for_a_day(lab, idle):
    for name in "abcdefg":
        has_asked(lab, lab.add_account(name, lab.language), 50)
    transfers = advice_for(lab.language, lab.pool).transfers
    assert len(transfers) == 6
    assert sum(each.gpu_hours for each in transfers) == 6 * (HOURS_LEFT - 24)

    lab.sleep("12h")
    for each in reversed(transfers):
        moving.transfer(
            actor=lab.manager, allocation=idle, to=each.to.account, gpu_hours=each.gpu_hours, reason="So."
        )


def test_two_givers_do_not_both_fill_one_need(lab):
    lab.fund(lab.language, 8)
    for account in (lab.chat, lab.add_account("other", lab.language)):
        lab.fund(account, 4)
    lab.sleep("14d")
    has_asked(lab, lab.speech, 2)
    assert proposed(lab) == [("chat", "speech", 2 * HOURS_LEFT)]


def test_a_stuffed_queue_counts_as_a_usual_weight(lab, idle):
    has_asked(lab, lab.speech, 10_000)
    assert proposed(lab) == [("chat", "speech", int((3.5 - 1) * HOURS_LEFT))]


def test_a_giver_that_got_busy_this_week_or_asked_for_an_extension_is_left_alone(lab, idle):
    with transaction.atomic():
        lab.ask(lab.alice, lab.chat, kind="extension", based_on=idle, period=days(7, after=16))
        assert proposed(lab) == []
        transaction.set_rollback(True)
    lab.start(lab.alice, 6)
    lab.wait("7d")
    assert proposed(lab) == []


def test_hours_are_listed_as_lapsing_but_not_taken_from_an_account_that_waits_itself(lab, idle):
    has_asked(lab, lab.chat, 8)
    lab.start(lab.alice, 3)
    lab.wait("7d")
    [listed] = [
        each for each in advice_for(lab.language, lab.pool).lapsing if each.balance.allocation == idle
    ]
    assert listed.gpu_seconds == projection(listed.balance).lapsing
    assert proposed(lab) == []


def test_new_hours_and_other_pools_are_left_alone(lab, idle):
    moving.transfer(actor=lab.manager, allocation=idle, to=lab.add_account("new", lab.language), reason="So.")
    assert proposed(lab) == []
    other = advice_for(lab.language, Pool.objects.create(name="a100", gpus=8))
    assert (other.lapsing, other.waiting) == ([], [])


def test_no_proposal_ends_a_loan(lab, idle):
    loans.lend(actor=lab.manager, allocation=idle, to=lab.speech, weight=5, period=days(2, after=3))
    assert proposed(lab) == [("chat", "speech", HOURS_LEFT - 24)]
    make_all(lab, lab.language)
    assert idle.rates.filter(kind="loan").count() == 1


def test_a_group_gives_only_what_it_has_not_granted_on(lab):
    lab.fund(lab.language, 8)
    lab.fund(lab.chat, 6)
    lab.sleep("14d")
    has_asked(lab, lab.vision, 8)
    [(giver, taker, hours)] = proposed(lab, lab.root)
    assert (giver, taker) == ("language", "vision")
    assert HOURS_LEFT < hours <= 2 * (HOURS_LEFT - 24)
    make_all(lab, lab.root)
    assert lab.vision.allocations.get().granted == hours * HOUR


def test_the_queries_do_not_grow_with_the_accounts(lab):
    def queries_with(count):
        with transaction.atomic():
            for number in range(count):
                lab.fund(lab.add_account(f"idle{number}", lab.root), 0.5)
                lab.fund(lab.add_account(f"group{number}", lab.root, manager=lab.manager), 0.5)
            lab.sleep("14d")
            for number in range(count):
                has_asked(lab, lab.add_account(f"busy{number}", lab.root), 2)
            with CaptureQueriesContext(connection) as queries:
                assert len(proposed(lab, lab.root)) > count
            transaction.set_rollback(True)
        return len(queries)

    assert queries_with(MOST_GIVING_GROUPS) == queries_with(MOST_GIVING_GROUPS + 3)


def test_a_proposal_opens_the_ordinary_form_with_its_what_if(lab, idle, browse):
    page = f"/accounts/{lab.language.pk}/what-to-move/"
    [transfer] = advice_for(lab.language, lab.pool).transfers
    assert "Open the form" not in browse(lab.alice).get(page).text
    client = browse(lab.manager)
    assert transfer.form_url in unescape(client.get(page).text)
    filled_in = {field.name: field.value() for field in client.get(transfer.form_url).context["form"]}

    client.post(f"/allocations/{idle.pk}/transfer/what-if/", filled_in)
    what_if = WhatIf.objects.get()
    assert what_if.description == "language/speech has 2 GPUs more weight, from language/chat"
    after = [what_if.weights_after[path_of(each.lineage)] for each in (lab.chat, lab.speech, lab.language)]
    assert after == pytest.approx([4, 3, 8])
    tasks.simulate_what_if(what_if.pk)
    assert "as if language/speech" in client.get(f"/what-ifs/{what_if.pk}/").text
    assert Allocation.objects.count() == 3

    client.post(transfer.form_url, filled_in)
    assert lab.speech.allocations.latest("id").granted == 2 * HOURS_LEFT * HOUR


def test_the_api_proposes_what_its_transfer_takes(lab, idle, api):
    client = api(lab.manager)
    [transfer] = client.get(f"/api/v1/accounts/{lab.language.pk}/advice/?pool=h100").json()["transfers"]
    route = f"/api/v1/allocations/{transfer['allocation']}"
    body = {name: transfer[name] for name in ("to", "gpu_hours")}
    assert client.post(f"{route}/what-if/", body | {"gpu_hours": 9999}, format="json").status_code == 400
    assert client.post(f"{route}/what-if/", body, format="json").json()["allocation"] == idle.pk
    assert (
        client.post(f"{route}/transfer/", body | {"reason": transfer["reason"]}, format="json").status_code
        == 201
    )
