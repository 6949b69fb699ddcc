"""The clock is set while jobs run. Slices, graces and charges keep their true lengths."""

import pytest

from scheduling.dispatcher import cycle
from scheduling.models import Dispatcher, NodeState
from scheduling.services.repairs import nodes
from tests.lab import HOUR, charged, last_run, news, state

STEPS = [3 * HOUR, -3 * HOUR, 20, -20]


@pytest.fixture
def vision(lab):
    _, vision = lab.fund_halves()
    lab.wait("1d")
    return vision


@pytest.mark.parametrize("by_s", STEPS)
def test_a_slice_and_a_grace_last_as_long_as_promised_and_are_charged_for_that(lab, vision, by_s):
    holder = lab.start(lab.bob, gpus=16, slice="1h", grace_s=60)
    rival = lab.submit(lab.alice, gpus=8)
    lab.wait("30m")
    lab.set_clock(by_s=by_s)
    lab.wait("1799s")
    assert lab.cluster.notices == {}
    lab.wait("1s")
    assert list(lab.cluster.notices) == [last_run(holder).key]
    lab.wait("60s")
    assert (state(holder), state(rival), charged(vision)) == ("waiting", "running", 16 * (HOUR + 60))


@pytest.mark.parametrize("by_s", STEPS)
@pytest.mark.parametrize("ends_first", [True, False])
def test_an_end_is_charged_truly_by_whichever_clock_it_was_dated(lab, vision, by_s, ends_first):
    job = lab.start(lab.bob)
    lab.wait("10m")
    lab.sleep("1s")
    events = [lambda: lab.cluster.exit(job), lambda: lab.set_clock(by_s=by_s)]
    for happen in events if ends_first else reversed(events):
        happen()
    lab.wait("1s")
    assert (state(job), charged(vision), job.ran_s) == ("finished", 601, 601)


def test_a_clock_that_is_a_year_ahead_for_a_moment_costs_a_running_job_nothing(lab, vision):
    job = lab.start(lab.bob)
    for by_s in (365 * 24 * HOUR, -365 * 24 * HOUR):
        lab.set_clock(by_s=by_s)
        lab.wait("10s", every="5s")
    lab.cluster.exit(job)
    lab.dispatch()
    assert charged(vision) == 20
    assert last_run(lab.start(lab.alice)).funded
    assert [text.partition(". ")[0] for text in news(lab.on_call)] == [
        "The dispatcher's clock was set forward by 365d",
        "The dispatcher's clock was set back by 365d",
    ]


def test_the_queue_keeps_its_order_when_the_clock_goes_back(lab, vision):
    holder = lab.start(lab.bob, gpus=16)
    older = lab.submit(lab.bob, gpus=16)
    lab.set_clock(by_s=-HOUR)
    lab.wait("2s")
    lab.submit(lab.bob, gpus=16)
    lab.cluster.exit(holder)
    lab.dispatch()
    assert state(older) == "running"


def test_no_stretch_of_a_nodes_history_ends_before_it_began(lab, vision):
    node = nodes.drain_node(actor=lab.on_call, node=lab.pool.clusters.get().nodes.first(), reason="Fan")
    lab.dispatch()
    lab.set_clock(by_s=-HOUR)
    lab.cluster.change_node(node.name, reachable=False)
    lab.dispatch()
    assert all(each.starts_at <= each.ends_at for each in NodeState.objects.exclude(ends_at=None))


def test_a_notice_is_not_sent_by_a_clock_that_was_set_after_it_was_stored(lab, vision, monkeypatch):
    holder = lab.start(lab.bob, gpus=16, grace_s=60)
    lab.submit(lab.alice, gpus=8)
    lab.sleep("1h")
    act = cycle.act
    with monkeypatch.context() as patch:
        patch.setattr(cycle, "act", lambda *arguments: (lab.set_clock(by_s=HOUR), act(*arguments)))
        lab.dispatch()
    lab.dispatch()
    lab.wait("59s")
    assert state(holder) == "running"
    lab.wait("1s")
    assert state(holder) == "waiting"


def test_time_counts_as_passed_when_another_machine_ran_the_last_cycle(lab, vision):
    job = lab.start(lab.bob)
    Dispatcher.objects.update(boot_id="another", booted_at=12345)
    lab.wait("10m")
    lab.cluster.exit(job)
    lab.dispatch()
    assert (charged(vision), news(lab.on_call)) == (600, [])


def test_a_clock_that_comes_up_slow_after_a_restart_and_is_then_corrected_overcharges_nobody(lab, vision):
    job = lab.start(lab.bob)
    lab.wait("10m")
    Dispatcher.objects.update(boot_id="before the restart")
    lab.set_clock(by_s=-HOUR)
    lab.dispatch()
    lab.set_clock(by_s=HOUR)
    lab.dispatch()
    lab.wait("10m")
    lab.cluster.exit(job)
    lab.dispatch()
    assert charged(vision) == 1200
