"""Rule 6, through the dispatcher."""

from datetime import timedelta

import pytest

from budgets.models import FundedInterval
from budgets.selectors.balances import balance_of
from gpuportal.core import clock
from scheduling.models import Run
from scheduling.services import runs
from tests.lab import HOUR, MORNING, charged, days, last_run, news, state


@pytest.mark.parametrize(("length", "every"), [("1h", "1h"), ("1h", "5m"), ("1m", "1s")])
def test_the_charge_does_not_depend_on_how_often_it_is_settled(lab, length, every):
    allocation = lab.fund(lab.vision, 8)
    job = lab.start(lab.bob)
    lab.wait(length, every=every)
    lab.cluster.exit(job)
    lab.wait("7m")
    assert charged(allocation) == {"1h": 3600, "1m": 60}[length]
    assert allocation.entries.filter(kind="charge").count() == 1


def test_late_and_repeated_reports_charge_once(lab):
    allocation = lab.fund(lab.vision, 8)
    job = lab.start(lab.bob, gpus=2, retries=1)
    lab.sleep("1h")
    lab.cluster.exit(job, code=1)
    lab.cluster.is_down = True
    lab.wait("3h", every="1h")
    lab.cluster.is_down = False
    lab.wait("20s", every="10s")
    lab.sleep(f"{HOUR - last_run(job).length_s}s")
    lab.cluster.exit(job)
    lab.dispatch()
    lab.dispatch()

    assert (state(job), charged(allocation)) == ("finished", 4 * HOUR)
    lab.wait("1d")
    assert charged(allocation) == balance_of(allocation).used == 4 * HOUR


def test_a_report_that_comes_after_the_budget_seemed_to_run_out_is_refunded(lab):
    allocation = lab.fund(lab.vision, hours=2)
    job = lab.start(lab.bob)
    lab.sleep("90m")
    lab.cluster.exit(job)
    lab.cluster.is_down = True
    lab.wait("5h")
    assert charged(allocation) == 2 * HOUR

    lab.cluster.is_down = False
    lab.dispatch()
    assert (charged(allocation), allocation.state) == (90 * 60, "active")


def test_a_slice_outlasts_a_cut_and_is_charged(lab):
    allocation = lab.fund(lab.vision, 8)
    job = lab.start(lab.bob, gpus=16, slice="2h")
    lab.wait("1h")
    lab.cut(allocation, 0)
    lab.fund(lab.language, 8)
    lab.fund(lab.chat, 8)
    lab.submit(lab.alice, gpus=8)

    lab.wait("59m", every="59m")
    assert (last_run(job).funded, last_run(job).kill_at) == (True, None)
    lab.wait("1m")
    assert not last_run(job).funded
    assert charged(allocation) == 16 * 2 * HOUR


def test_each_allocation_pays_for_its_own_seconds_over_a_clock_change(lab, settings):
    settings.TIME_ZONE = "America/New_York"  # 14 March 2027 has 23 hours there
    first = lab.fund(lab.vision, 8, period=days(14))
    second = lab.fund(lab.vision, 8, period=days(14, after=14))
    assert first.period.seconds == (14 * 24 - 1) * HOUR
    lab.sleep("12d 20h")  # midnight in New York, as 14 March begins
    job = lab.start(lab.bob)
    lab.sleep("30h")
    lab.cluster.exit(job)
    lab.dispatch()
    assert (charged(first), charged(second)) == (23 * HOUR, 7 * HOUR)


def test_one_balance_funds_one_of_ten_starts(lab):
    allocation = lab.fund(lab.vision, hours=1.5)
    for _ in range(10):
        lab.submit(lab.bob)
    lab.wait("10s", every="2s")
    assert sorted(Run.objects.values_list("funded", flat=True)) == [False] * 9 + [True]
    assert "started as spare" in news(lab.bob)[0]
    lab.wait("5h")
    assert charged(allocation) == allocation.granted


def test_a_run_turns_spare_at_the_computed_second_however_late_the_dispatcher(lab):
    allocation = lab.fund(lab.vision, hours=10)
    job = lab.start(lab.bob, gpus=4)
    lab.wait("3d")

    assert FundedInterval.objects.get().ends_at == MORNING + timedelta(hours=2.5)
    assert (charged(allocation), allocation.state, balance_of(allocation).weight) == (10 * HOUR, "spent", 0)
    assert (state(job), last_run(job).funded) == ("running", False)
    assert len(news(lab.bob)) == 1
    assert "has no free hours left" in news(lab.bob)[0]


def test_a_run_is_funded_again_when_new_hours_arrive_but_gets_no_slice(lab):
    job = lab.start(lab.bob)
    lab.wait("1h")
    allocation = lab.fund(lab.vision, 8)
    lab.dispatch()
    lab.wait("1h")
    assert (last_run(job).phase, balance_of(allocation).used) == ("past_slice", HOUR)


def test_a_spare_job_is_free(lab):
    allocation = lab.fund(lab.vision, 8)
    lab.start(lab.bob, funded=False)
    lab.wait("1h")
    assert (balance_of(allocation).used, news(lab.bob)) == (0, [])


@pytest.mark.parametrize(("after", "cost"), [("59m", 0), ("61m", 61 * 60)])
def test_a_lost_run_is_refunded_only_inside_its_slice(lab, after, cost):
    allocation = lab.fund(lab.vision, 8)
    job = lab.start(lab.bob)
    lab.wait(after)
    lab.cluster.lose(job)
    lab.dispatch()
    assert (state(job), charged(allocation), job.retries_used) == ("waiting", cost, 0)


def test_a_clock_that_is_set_back_charges_no_second_twice(lab, time_machine):
    allocation = lab.fund(lab.vision, 8)
    job = lab.start(lab.bob)
    lab.wait("1h")
    time_machine.move_to(clock.now() - timedelta(minutes=30), tick=False)
    lab.dispatch()
    lab.wait("1h", every="10m")
    lab.cluster.exit(job)
    lab.dispatch()
    assert charged(allocation) == 90 * 60


def test_a_run_lost_inside_an_extension_is_refunded_one_slice_and_no_more(lab):
    allocation = lab.fund(lab.vision, 8)
    job = lab.start(lab.bob)
    lab.wait("5d")
    runs.extend_slice(actor=lab.bob, job=job, by_s=HOUR)
    lab.wait("10m")
    lab.cluster.lose(job)
    lab.dispatch()
    assert charged(allocation) == 119 * HOUR + 600
