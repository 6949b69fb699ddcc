"""Projections, statements, idle hours, outcomes and what-ifs."""

from datetime import timedelta

import pytest

from budgets.selectors.balances import balance_of
from budgets.selectors.projections import projection
from budgets.selectors.statements import statement, use_by_member
from budgets.services import moving, outcomes
from gpuportal.core.errors import Conflict, Refused
from metrics import tasks
from metrics.what_if.replays import effects, start_what_if
from scheduling.models import Node
from scheduling.services.repairs import nodes
from tests.lab import HOUR, MORNING


@pytest.mark.parametrize(
    ("gpus", "runs_out_after", "lapsing"), [(8, timedelta(days=15), 0), (2, None, 2880 - 2 * 711)]
)
def test_an_allocation_says_when_it_runs_out_or_what_will_lapse(lab, gpus, runs_out_after, lapsing):
    allocation = lab.fund(lab.vision, 4)
    lab.start(lab.bob, gpus=gpus)
    lab.wait("10d")
    ahead = projection(balance_of(allocation))
    assert (ahead.runs_out_at, ahead.lapsing) == (runs_out_after and MORNING + runs_out_after, lapsing * HOUR)


def test_a_statement_adds_up_to_the_ledger_to_the_second(lab):
    parents = lab.fund(lab.language, 8)
    allocation = lab.fund(lab.chat, 4)
    ended, lost = lab.start(lab.alice, gpus=3), lab.start(lab.alice)
    lab.start(lab.amir, gpus=2)
    lab.sleep("1001s")
    lab.cluster.exit(ended)
    lab.cluster.lose(lost)
    lab.dispatch()
    moving.transfer(actor=lab.manager, allocation=allocation, to=lab.speech, gpu_hours=1, reason="Test.")
    lab.sleep("2s")

    lines = {line.label: line.gpu_seconds for line in statement(balance_of(allocation))}
    assert lines == {
        "Grants": 2880 * HOUR,
        "Transfers": -HOUR,
        "Charges": -4004,
        "Refunds": 1001,
        "Running now": -2006,
    }
    for each in (allocation, parents):
        assert sum(line.gpu_seconds for line in statement(balance_of(each))) == balance_of(each).left
        assert use_by_member(each) == [(lab.alice, 3003), (lab.amir, 2006)]


@pytest.mark.parametrize("link", ["javascript:alert(1)", "ftp://example.org/x", "not a link"])
def test_an_outcomes_link_is_a_web_address(lab, link):
    with pytest.raises(Refused):
        outcomes.record_outcome(
            actor=lab.bob, allocation=lab.fund(lab.vision, 1), kind="paper", title="A", link=link
        )


def test_a_pool_with_fewer_gpus_in_service_than_granted_says_so_and_shares_the_shortfall(lab, browse):
    lab.fund_halves()
    nodes.drain_node(actor=lab.on_call, node=Node.objects.first(), reason="Fan")
    lab.dispatch()
    for path in ("/", "/allocations/", "/shares/"):
        page = browse(lab.director).get(path)
        assert "h100 has 8 GPUs in service, and 16 GPUs of weight are granted" in page.text
    assert [row.weight for row in page.context["rows"]] == [4, 4, 0, 4]


@pytest.fixture
def busy(lab, monkeypatch):
    """Two projects with 4 GPUs of weight each have both wanted the whole pool for days."""
    monkeypatch.setattr("metrics.what_if.replays.REPLAYS", 1)
    for account in (lab.language, lab.chat, lab.vision):
        lab.fund(account, 4)
    for _ in range(4):
        lab.submit(lab.alice, gpus=4, slice="8h")
        lab.submit(lab.bob, gpus=4, slice="8h")
    lab.sleep("10d")
    return lab.ask(lab.bob, lab.vision, hours=8 * 720)


def simulated(lab, asked, **figures):
    what_if = start_what_if(actor=lab.director, request=asked, **figures)
    tasks.simulate_what_if(what_if.pk)
    what_if.refresh_from_db()
    assert (what_if.state, what_if.progress) == ("done", 100)
    return {effect.account.name: effect for effect in effects(what_if)}


def test_a_what_if_shows_who_would_gain_and_lose_hours_and_waiting_time(lab, busy):
    found = simulated(lab, busy)
    whole_pool = 16 * 240 * HOUR
    assert found["vision"].gpu_seconds_before / whole_pool == pytest.approx(1 / 2, abs=0.03)
    assert found["vision"].gpu_seconds_after / whole_pool == pytest.approx(3 / 4, abs=0.03)
    assert found["vision"].longer_wait_s < 0 < found["chat"].longer_wait_s
    assert found["language"].gained == found["chat"].gained < 0
    assert lab.vision.allocations.count() == 1


def test_a_grant_inside_a_group_takes_nothing_from_those_outside_it(lab, busy):
    lab.cut(lab.chat.allocations.get(), 1)
    what_if = start_what_if(actor=lab.manager, request=lab.ask(lab.alice, lab.chat, hours=3 * 720))
    tasks.simulate_what_if(what_if.pk)
    what_if.refresh_from_db()
    assert abs(effects(what_if)[-1].gained) < 0.02 * 16 * 240 * HOUR


def test_simulations_are_limited_and_a_lost_one_says_so(lab, busy):
    first, _ = (start_what_if(actor=lab.director, request=busy) for _ in range(2))
    with pytest.raises(Conflict, match="Other simulations"):
        start_what_if(actor=lab.director, request=busy)
    lab.sleep("3m")
    assert first.state == "lost"
    assert simulated(lab, busy)
