"""A job that names no slice runs to its end once."""

from datetime import timedelta

import pytest

from gpuportal.core.errors import Conflict, Refused
from scheduling.explanations.waiting import waits_of
from scheduling.jobs.running_out import budget_warning, warn_of_running_out
from scheduling.models import Node
from scheduling.services import jobs, runs
from scheduling.services.repairs import nodes
from tests.lab import HOUR, MORNING, charged, last_run, news, state

DAY = 24 * HOUR


@pytest.fixture
def halves(lab):
    return lab.fund_halves()


def protected_for(job):
    run = last_run(job)
    return (run.slice_ends_at - run.started_at).total_seconds()


def test_a_better_claim_waits_until_it_has_finished(lab, halves):
    job = lab.start(lab.bob, gpus=16, slice=None, time_limit_s=2 * DAY)
    claim = lab.submit(lab.alice, gpus=8)
    lab.wait("40h", every="5h")
    assert lab.cluster.notices == {}

    lab.cluster.exit(job)
    lab.dispatch()
    assert (state(job), job.run_count, state(claim)) == ("finished", 1, "running")
    assert charged(halves[1]) == 16 * 40 * HOUR


def test_without_a_limit_it_is_protected_for_three_days_and_then_runs_on(lab, halves):
    job = lab.start(lab.bob, gpus=8, slice=None)
    assert protected_for(job) == 3 * DAY

    lab.wait("4d", every="12h")
    assert (state(job), last_run(job).phase) == ("running", "past_slice")


def test_it_is_stopped_at_its_time_limit(lab, halves):
    job = lab.start(lab.bob, slice=None, time_limit_s=10 * HOUR)
    lab.wait("10h")
    lab.wait("1m")
    assert (state(job), job.note) == ("failed", "It reached its time limit of 10h.")
    assert not [text for text in news(lab.bob) if "may lose its work" in text]


def test_a_slice_above_the_longest_needs_no_leave_and_is_uninterrupted(lab, halves):
    job = lab.start(lab.alice, gpus=4, slice="2d")
    assert (last_run(job).is_uninterrupted, protected_for(job)) == (True, 2 * DAY)


def test_a_short_one_is_a_quick_job(lab, halves):
    assert last_run(lab.start(lab.alice, slice=None, time_limit_s=600)).quick


def test_beyond_its_weight_it_waits_and_is_told_that_a_slice_would_not(lab, halves):
    lab.start(lab.bob, gpus=8, slice=None)
    second = lab.submit(lab.bob, gpus=8, slice=None)
    lab.dispatch()
    assert "With a slice" in waits_of([second])[second.pk].sentence

    jobs.change_job(actor=lab.bob, job=second, slice_s=HOUR)
    lab.dispatch()
    assert state(second) == "running"


def test_a_pools_longest_limit_refuses_more_and_bounds_the_default(lab, halves):
    lab.configure(max_limit_s=DAY)
    with pytest.raises(Refused, match="uninterrupted for at most 1d"):
        lab.submit(lab.bob, slice=None, time_limit_s=2 * DAY)

    assert protected_for(lab.start(lab.bob, slice=None)) == DAY
    assert protected_for(lab.start(lab.bob, slice="1h", time_limit_s=2 * DAY)) == HOUR


def test_a_drain_waits_for_its_protection(lab, halves):
    job = lab.start(lab.bob, gpus=8, slice=None, time_limit_s=DAY, excluded_nodes=["n2"])
    nodes.drain_node(actor=lab.on_call, node=Node.objects.get(name="n1"), reason="Fans")
    lab.wait("23h")
    assert (state(job), lab.cluster.notices) == ("running", {})


def test_extending_it_moves_its_time_limit(lab, halves):
    job = lab.start(lab.bob, slice=None, time_limit_s=DAY)
    lab.wait("20h")
    runs.extend_slice(actor=lab.bob, job=job, by_s=12 * HOUR)
    lab.wait("10h")
    assert (state(job), job.time_limit_s, protected_for(job)) == ("running", 36 * HOUR, 36 * HOUR)


def test_a_lost_node_refunds_all_that_it_had_not_saved(lab, halves):
    job = lab.start(lab.bob, gpus=8, slice=None, time_limit_s=DAY)
    lab.wait("20h")
    lab.cluster.lose(job)
    lab.dispatch()
    assert (state(job), job.ran_s, charged(halves[1])) == ("waiting", 0, 0)


def test_it_starts_funded_on_its_first_hour_and_its_owner_is_warned_at_once(lab):
    lab.fund(lab.vision, hours=240)
    job = lab.submit(lab.bob, gpus=8, slice=None, time_limit_s=2 * DAY)
    assert "last for 1d 6h of its 2d" in budget_warning(job)
    assert budget_warning(lab.submit(lab.bob, gpus=8, slice=None, time_limit_s=DAY, priority=-1)) == ""

    lab.dispatch()
    assert (last_run(job).funded, protected_for(job)) == (True, 2 * DAY)


def test_its_owner_is_warned_a_day_and_two_hours_before_the_hours_run_out(lab):
    lab.fund(lab.vision, hours=236)
    job = lab.start(lab.bob, gpus=8, slice=None, time_limit_s=2 * DAY)
    warned_at = []
    for hour in range(1, 30):
        lab.wait("1h")
        warn_of_running_out(lab.pool)
        if sum("runs out of hours" in text for text in news(lab.bob)) > len(warned_at):
            warned_at.append(hour)

    assert warned_at == [6, 28]
    assert job.events.filter(kind="warning").count() == 2


def test_out_of_hours_it_overdraws_nothing_and_is_protected_again_with_new_ones(lab):
    allocation = lab.fund(lab.vision, hours=80)
    job = lab.start(lab.bob, gpus=8, slice=None, time_limit_s=2 * DAY)
    lab.wait("12h")
    assert (last_run(job).phase, charged(allocation)) == ("spare", 80 * HOUR)

    lab.fund(lab.vision, 8)
    lab.dispatch()
    assert (last_run(job).phase, last_run(job).slice_ends_at) == ("in_slice", MORNING + timedelta(days=2))


@pytest.fixture
def yielding_to_a_quick_job(lab):
    """bob is within his share, and has his notice only because amir's job is quick."""
    audio = lab.add_account("audio", lab.root, members=[lab.outsider])
    for account, gpus in [(lab.vision, 8), (audio, 4), (lab.language, 4), (lab.chat, 4)]:
        lab.fund(account, gpus)
    victim = lab.start(lab.bob, gpus=8, slice="5m")
    lab.start(lab.outsider, gpus=8, slice="8h")
    lab.wait("10m")
    quick = lab.submit(lab.amir, gpus=2, slice="10m")
    lab.dispatch()
    assert last_run(victim).kill_at
    return victim, quick


def test_a_quick_job_cannot_grow_long_while_another_run_yields_to_it(lab, yielding_to_a_quick_job):
    _, quick = yielding_to_a_quick_job

    for longer in ({"slice_s": 8 * HOUR}, {"slice_s": None}):
        with pytest.raises(Conflict, match="already yielding"):
            jobs.change_job(actor=lab.amir, job=quick, **longer)
    lab.wait("1m")
    assert protected_for(quick) == 600


def test_nor_by_going_on_hold_meanwhile(lab, yielding_to_a_quick_job):
    victim, quick = yielding_to_a_quick_job

    jobs.hold_job(actor=lab.amir, job=quick)
    lab.dispatch()
    jobs.change_job(actor=lab.amir, job=quick, slice_s=8 * HOUR)
    jobs.release_job(actor=lab.amir, job=quick)
    lab.cluster.exit(victim)
    lab.dispatch()

    assert (state(victim), state(quick)) == ("running", "waiting")


@pytest.mark.parametrize(
    "terms", [{}, {"slice_s": None, "time_limit_s": 600}], ids=["sliced", "uninterrupted"]
)
def test_nor_by_an_extension_once_it_has_started(lab, yielding_to_a_quick_job, terms):
    victim, quick = yielding_to_a_quick_job
    jobs.change_job(actor=lab.amir, job=quick, **terms)
    lab.cluster.exit(victim)
    lab.dispatch()
    assert (state(victim), state(quick)) == ("waiting", "running")

    with pytest.raises(Conflict, match="It was not extended"):
        runs.extend_slice(actor=lab.amir, job=quick, by_s=4 * HOUR)
