"""A sliced job that saves nothing, and what an exit with 0 after a notice means."""

import pytest

from gpuportal.core.errors import Conflict
from scheduling.explanations.waiting import waits_of
from scheduling.services import jobs, runs
from tests.lab import HOUR, last_run, news, state

DIES = {"code": 143, "felt_signal": True, "saved": False}
UNCLEAR = {"code": 0, "felt_signal": True, "saved": False}


@pytest.fixture(autouse=True)
def halves(lab):
    lab.fund_halves()


def preempt(lab, job, **how):
    """alice takes her share back, and gives it up again once the job has left."""
    claim = lab.submit(lab.alice, gpus=8)
    lab.dispatch()
    lab.cluster.exit(job, **how)
    lab.dispatch()
    jobs.cancel_job(actor=lab.alice, job=claim)
    lab.dispatch()
    lab.cluster.exit(claim)


def past_its_slice(lab, **options):
    job = lab.start(lab.bob, gpus=16, **options)
    lab.wait("2h")
    return job


@pytest.mark.parametrize(
    ("options", "how", "expected"),
    [
        ({}, UNCLEAR | {"wrote_done_file": True}, "finished"),
        ({}, {"felt_signal": False, "saved": False}, "finished"),
        ({"resumable": False}, {"felt_signal": False, "saved": False}, "finished"),
        ({"resumable": True}, {"felt_signal": False, "saved": False}, "finished"),
        ({}, {"felt_signal": True, "saved": True}, "waiting"),
        ({}, {"felt_signal": False, "saved": True}, "waiting"),
        ({"resumable": True}, UNCLEAR, "waiting"),
        ({"resumable": True, "notice_signal": "none"}, {"felt_signal": False, "saved": False}, "waiting"),
        ({"resumable": False}, {"felt_signal": True, "saved": True}, "preempted"),
        ({}, UNCLEAR, "held"),
        ({"resumable": False}, UNCLEAR, "held"),
        ({}, {"felt_signal": None, "saved": None}, "held"),
    ],
)
def test_an_exit_with_0_after_a_notice(lab, options, how, expected):
    job = past_its_slice(lab, **options)
    preempt(lab, job, **how)
    assert state(job) == expected


def test_a_job_that_saved_in_an_earlier_run_is_not_asked_about(lab):
    job = past_its_slice(lab)
    preempt(lab, job, saved=True)
    lab.wait("4h", every="2h")
    preempt(lab, job, **UNCLEAR)
    assert (state(job), job.run_count) == ("waiting", 2)


def test_its_owner_is_asked_and_can_say_that_it_finished(lab):
    job = past_its_slice(lab)
    preempt(lab, job, **UNCLEAR)
    lab.wait("1h")
    assert state(job) == "held"
    assert news(lab.bob)[-1].startswith(f"Did {job} finish?")
    assert waits_of([job])[job.pk].waits_for.kind == "answer"

    jobs.finish_job(actor=lab.bob, job=job)
    assert (state(job), last_run(job).outcome, job.run_count) == ("finished", "finished", 1)
    with pytest.raises(Conflict):
        jobs.finish_job(actor=lab.bob, job=job)


def test_or_that_it_did_not_and_then_it_runs_uninterrupted(lab):
    job = past_its_slice(lab, time_limit_s=5 * HOUR)
    preempt(lab, job, **UNCLEAR)
    jobs.release_job(actor=lab.bob, job=job)
    lab.dispatch()

    first, second = job.runs.order_by("number")
    assert (first.outcome, first.thrown_away_s, second.protection_s) == ("preempted", 2 * HOUR, 5 * HOUR)


def test_a_job_that_was_only_put_on_hold_cannot_be_called_finished(lab):
    job = jobs.hold_job(actor=lab.bob, job=lab.submit(lab.bob))
    with pytest.raises(Conflict, match="no doubt"):
        jobs.finish_job(actor=lab.bob, job=job)


def test_its_owner_is_warned_once_before_its_slice_ends(lab):
    job = lab.start(lab.bob, slice="3h")
    lab.wait("119m")
    assert news(lab.bob) == []
    lab.wait("50m", every="10m")
    assert [text.startswith(f"{job} may lose its work") for text in news(lab.bob)] == [True]


def test_a_job_that_has_saved_is_not_warned(lab):
    job = lab.start(lab.bob, slice="3h")
    lab.cluster.save(job)
    lab.wait("4h", every="30m")
    assert news(lab.bob) == []


def test_a_run_that_has_saved_nothing_is_preempted_last(lab):
    unsaved, saving = lab.start(lab.bob, gpus=4), lab.start(lab.bob, gpus=12)
    lab.cluster.save(saving)
    lab.wait("2h")
    lab.submit(lab.alice, gpus=4)
    lab.dispatch()
    assert (last_run(unsaved).stop, last_run(saving).stop) == ("", "preemption")


def test_it_is_never_restarted_from_zero_twice(lab):
    job = past_its_slice(lab, time_limit_s=24 * HOUR)
    preempt(lab, job, **DIES)
    assert last_run(job).thrown_away_s == 2 * HOUR
    assert "this time it runs uninterrupted" in news(lab.bob)[-1]

    lab.dispatch()
    lab.submit(lab.alice, gpus=8)
    lab.wait("23h", every="1h")
    assert (state(job), job.run_count, last_run(job).kill_at) == ("running", 2, None)


def test_one_that_outlasts_even_that_protection_waits_for_its_owner(lab):
    lab.configure(default_limit_s=6 * HOUR)
    job = past_its_slice(lab)
    preempt(lab, job, **DIES)
    lab.dispatch()
    lab.wait("7h")
    preempt(lab, job, **DIES)
    assert (state(job), job.run_count) == ("held", 2)
    assert "for the second time" in job.note


def test_once_it_saves_it_is_sliced_again(lab):
    job = past_its_slice(lab)
    preempt(lab, job, **DIES)
    lab.wait("1m")
    runs.drill(actor=lab.bob, job=job)
    lab.dispatch()
    lab.cluster.exit(job, saved=True)
    lab.dispatch()
    assert (last_run(job).number, last_run(job).is_uninterrupted) == (3, False)
