"""Jobs that people submit to an engine directly."""

from dataclasses import replace

import pytest

from budgets.services import accounts
from gpuportal.core import clock
from gpuportal.core.services import people
from scheduling.backends.protocol import RunReport, RunState
from scheduling.backends.submissions import Intake
from scheduling.jobs.waiting_for import WaitKind, WaitsFor
from scheduling.models import Job
from scheduling.services import jobs
from tests.fake_cluster import outside_work, submission
from tests.lab import HOUR, charged, news, state

SIGNAL = {"signal": "SIGUSR1", "signal_lead_s": 60}


@pytest.fixture
def arrive(lab, cluster):
    """`arrive(...)` makes these the engine's whole queue. alice's Unix account is carol."""
    people.change_person(actor=lab.director, person=lab.alice, unix_account="carol")

    def dispatch_with(*submissions, **intake):
        cluster.intake = Intake(submissions, **intake)
        lab.dispatch()
        return Job.objects.last()

    return dispatch_with


@pytest.mark.parametrize(
    ("asked", "slice_s", "note"),
    [
        ({"time_limit_s": 48 * HOUR}, None, ""),
        ({}, None, ""),
        (SIGNAL | {"time_limit_s": 2 * HOUR}, 2 * HOUR, ""),
        (SIGNAL | {"time_limit_s": 48 * HOUR}, 8 * HOUR, "The slice of 2d from its --time was capped at 8h."),
        (SIGNAL | {"time_limit_s": 60}, 300, "The slice of 1m from its --time was raised to 5m."),
        (SIGNAL, HOUR, "It has no --time, so its slice is 1h."),
        ({"time_limit_s": 48 * HOUR, "comment": "my run, Slice=30m"}, 1800, ""),
    ],
)
def test_it_is_sliced_only_if_it_asks_for_a_signal_or_a_slice(arrive, asked, slice_s, note):
    job = arrive(submission("7", **asked))

    assert (job.slice_s, job.terms_note) == (slice_s, note)


def test_a_plain_script_is_protected_to_its_time_and_warned_of_a_short_budget(lab, arrive):
    lab.fund(lab.language, hours=24)
    lab.fund(lab.chat, hours=24)
    job = arrive(submission("7", time_limit_s=48 * HOUR))

    assert job.runs.get().protection_s == 48 * HOUR
    assert "last for 1d of its 2d" in news(lab.alice)[-1]


def test_past_the_limit_of_queued_jobs_it_waits_in_its_engine(lab, arrive, cluster, monkeypatch):
    monkeypatch.setattr("gpuportal.limits.QUEUED_JOBS", 1)
    first, second = submission("7", on_hold=True), submission("8")

    assert arrive(first, second).submission_id == "7"
    assert "It waits until you have fewer than 1 jobs queued." in news(lab.alice)[-1]
    assert arrive(second).submission_id == "8"


def test_its_comment_sets_grace_and_spare(arrive):
    job = arrive(submission("7", comment="grace=90s spare"))

    assert (job.grace_s, job.funded) == (90, False)
    assert arrive(submission("8", comment="a spare-part detector")).funded


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ({"account": "vision"}, "alice is not in a project named vision"),
        ({"comment": "slice=soon"}, "The slice “soon” in --comment cannot be read"),
        ({"gpus": 64}, "The largest such job that fits"),
    ],
)
def test_a_refusal_is_shown_in_the_engine_and_told_once(lab, cluster, arrive, asked, reason):
    assert arrive(submission("7", **asked)) is None
    lab.wait("1m")

    assert reason in cluster.refusals["7"]
    assert [reason in text for text in news(lab.alice)] == [True]


def test_with_two_projects_it_needs_an_account_or_a_default(lab, cluster, arrive):
    accounts.set_member(actor=lab.director, account=lab.vision, user=lab.alice)
    assert arrive(submission("6", account="CHAT")).project == lab.chat
    arrive(submission("7"))
    assert "choose a default project" in cluster.refusals["7"]

    accounts.choose_default_project(actor=lab.alice, project=lab.vision)

    assert arrive(submission("7", refusal=cluster.refusals["7"])).project == lab.vision
    assert cluster.refusals["7"] == ""


def test_it_is_not_planned_until_its_dependency_is_met(arrive):
    waiting = submission("7", waits_for=WaitsFor(WaitKind.DEPENDENCY, "afterok:6"))
    job = arrive(waiting)
    assert state(job) == "waiting"

    arrive(replace(waiting, waits_for=None))

    assert state(job) == "running"


def test_a_cancellation_on_either_side_reaches_the_other(lab, cluster, arrive):
    here, there = (submission(job_id, on_hold=True) for job_id in "78")
    arrive(here, there)
    jobs.cancel_job(actor=lab.alice, job=Job.objects.get(submission_id="7"))

    arrive(here)

    assert cluster.withdrawn == ["7"]
    assert state(Job.objects.get(submission_id="8")) == "cancelled"


def test_an_engine_that_is_down_cancels_nothing(lab, cluster, arrive):
    job = arrive(submission("7", on_hold=True))
    cluster.intake, cluster.is_down = Intake([]), True

    lab.wait("1h")

    assert state(job) == "held"


def test_after_a_hand_back_nothing_is_started_and_what_ran_is_charged(lab, cluster, arrive):
    hours, _ = lab.fund_halves()
    arrive(handed_back=True)
    started_at, asked = clock.now(), submission("7", gpus=4)
    lab.sleep("2h")
    ended = RunReport(RunState.EXITED, clock.now(), 0, started_at=started_at, engine_run="7")
    cluster.outside = [
        outside_work("7", gpus=4, started_at=started_at, ended_at=clock.now(), submission=asked, run=ended)
    ]

    arrive(submission("8"), unheld=["8"], handed_back=True)
    lab.wait("1m")

    assert state(Job.objects.get(submission_id="7")) == "finished"
    assert charged(hours) == 4 * 2 * HOUR
    assert (cluster.launches, cluster.held) == ({}, [])


def test_a_preemption_at_its_time_limit_does_not_give_it_a_fresh_one(lab, cluster, arrive):
    lab.fund_halves()
    job = arrive(submission("7", gpus=16, time_limit_s=HOUR))
    lab.submit(lab.bob, gpus=8)

    lab.wait("55m", every="11m")
    lab.wait("10m", every="1m")

    assert (state(job), job.note) == ("failed", "It reached its time limit in h100.")
    assert "7" in cluster.withdrawn


def test_a_job_that_the_engine_only_keeps_waiting_is_never_failed_for_it(lab, cluster, arrive, monkeypatch):
    def leave_waiting(launch):
        cluster.reports[launch.run.key] = RunReport(RunState.STARTING, error="QOS", is_kept_waiting=True)

    monkeypatch.setattr(cluster, "start", leave_waiting)
    monkeypatch.setattr(cluster, "stop", lambda notice: cluster.reports.pop(notice.run.key))
    job = arrive(submission("7"))

    lab.wait("1h", every="1m")

    assert state(job) in ("waiting", "running")
    assert job.run_count > lab.pool.settings.start_attempts
    assert ["keeps train" in text for text in news(lab.on_call)] == [True]


def test_a_queued_job_whose_cpus_are_changed_in_the_engine_is_planned_with_them(arrive):
    asked = submission("7", waits_for=WaitsFor(WaitKind.ADMINISTRATOR), cpus_per_gpu=2)
    arrive(asked)

    assert arrive(replace(asked, cpus_per_gpu=6)).cpus_per_gpu == 6
