"""Submitting and controlling jobs."""

import pytest
from django.core.exceptions import PermissionDenied

from budgets.accounting.funds import load_funds
from gpuportal.core import audit, clock
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.services import people
from scheduling.models import Node
from scheduling.services import jobs, runs
from scheduling.services.repairs import nodes
from tests.lab import HOUR, last_run, news, state


@pytest.mark.parametrize(
    ("options", "field", "message"),
    [
        ({"gpus": -1}, "gpus", "greater than or equal to 0"),
        ({"gpus": 17}, "gpus", "largest such job that fits in h100 has 16 GPUs"),  # case 6
        ({"gpus": 9, "excluded_nodes": ["n1"]}, "gpus", "has 8 GPUs"),
        ({"cpus_per_gpu": 65}, "gpus", "even one GPU"),
        ({"excluded_nodes": ["n9"]}, "excluded_nodes", "no node named n9"),
        ({"labels": ["nvlink"]}, "labels", "No node"),
        ({"slice": "4m"}, "slice_s", "5m to 8h"),
        ({"grace_s": 301}, "grace_s", "at most 5m"),
        ({"command": " "}, "command", "Give the command"),
        ({"command": "x" * 70_000}, "command", "65536"),
        ({"working_directory": "here"}, "working_directory", "full path"),
        ({"environment": {"A B": "1"}}, "environment", "not the name"),
        ({"environment": {"A": "x" * 200_000}}, "environment", "128 KiB"),
        ({"priority": 10**12}, "priority", "1000"),
        ({"notice_signal": "SIGSTOP"}, "notice_signal", "not a valid choice"),
        ({"command": "", "built_in": "pretrain"}, "built_in", "no built-in job"),
    ],
)
def test_a_job_that_cannot_run_is_refused_with_its_cause(lab, options, field, message):
    with pytest.raises(Refused, match=message) as refusal:
        lab.submit(lab.bob, **options)
    assert refusal.value.field == field


def test_only_a_projects_own_people_submit_to_it(lab):
    with pytest.raises(PermissionDenied):
        lab.submit(lab.bob, project=lab.chat)


def test_in_shared_mode_only_trusted_people_submit_commands(lab, settings):
    bob = people.change_person(actor=lab.director, person=lab.bob, is_trusted=False)
    with pytest.raises(PermissionDenied, match="only trusted people"):
        lab.submit(bob)

    settings.DEMO = True
    assert lab.submit(bob, command="", built_in="pretrain").state == "waiting"
    with pytest.raises(Refused, match="takes no command"):
        lab.submit(bob, command="", built_in="pretrain", environment={"PATH": "/tmp"})


def test_in_isolated_mode_a_job_needs_its_owners_unix_account(lab, settings):
    settings.JOB_MODE = "isolated"
    with pytest.raises(PermissionDenied, match="Unix account"):
        lab.submit(lab.bob)
    bob = people.change_person(actor=lab.director, person=lab.bob, is_trusted=False, unix_account="rob")
    assert lab.cluster.launches[last_run(lab.start(bob)).key].run.unix_account == "rob"


def test_there_is_a_limit_on_one_persons_queue(lab, monkeypatch):
    monkeypatch.setattr("gpuportal.limits.QUEUED_JOBS", 1)
    lab.submit(lab.bob)
    with pytest.raises(Refused, match="the most for one person"):
        lab.submit(lab.bob)


def test_holding_and_changing_a_job_keep_its_place(lab):
    lab.fund_halves()
    blocker = lab.start(lab.bob, gpus=16)
    first = lab.submit(lab.bob, gpus=16, funded=False)
    lab.sleep("1m")
    second = lab.submit(lab.bob, gpus=16)
    jobs.hold_job(actor=lab.bob, job=first)
    jobs.change_job(actor=lab.bob, job=first, funded=True, slice_s=2 * HOUR)
    lab.wait("1m")
    jobs.release_job(actor=lab.bob, job=first)
    lab.cluster.exit(blocker)
    lab.dispatch()

    assert (state(first), state(second)) == ("running", "waiting")
    actions = [event.action for event in audit.history(first)]
    assert actions == ["job.submit", "job.hold", "job.change", "job.release"]


def test_a_held_job_does_not_start(lab):
    job = jobs.hold_job(actor=lab.bob, job=lab.submit(lab.bob))
    lab.dispatch()
    assert state(job) == "held"


def test_a_running_job_cannot_be_changed_from_an_old_page(lab):
    job = lab.submit(lab.bob)
    lab.dispatch()
    with pytest.raises(Conflict, match="is running"):
        jobs.change_job(actor=lab.bob, job=job, priority=1)


def test_a_job_is_controlled_by_its_owner_and_the_managers_above(lab):
    job = lab.submit(lab.alice)
    for stranger in (lab.amir, lab.bob, lab.on_call):
        with pytest.raises(PermissionDenied):
            jobs.cancel_job(actor=stranger, job=job)
    assert jobs.cancel_job(actor=lab.manager, job=job).note == "Cancelled by manager."
    assert news(lab.alice) == [f"manager cancelled Job #{job.pk}."]


def test_cancelling_a_running_job_gives_it_its_grace(lab):
    job = lab.start(lab.bob, grace_s=30)
    jobs.cancel_job(actor=lab.bob, job=job)
    lab.dispatch()
    lab.wait("29s")
    assert state(job) == "running"
    lab.wait("1s")
    assert (state(job), last_run(job).outcome) == ("cancelled", "cancelled")


def test_a_job_cancelled_during_a_preemption_does_not_come_back(lab):
    lab.fund_halves()
    job = lab.start(lab.bob, gpus=16)
    lab.submit(lab.alice, gpus=8)
    lab.wait("1h")
    jobs.cancel_job(actor=lab.bob, job=job)
    lab.wait("1m")
    assert state(job) == "cancelled"


def test_resubmitting_copies_an_ended_job_for_its_owner_alone(lab):
    job = lab.submit(lab.alice, gpus=3, environment={"KEY": "secret"})
    with pytest.raises(Conflict):
        jobs.resubmit_job(actor=lab.alice, job=job)
    job = jobs.cancel_job(actor=lab.alice, job=job)
    with pytest.raises(PermissionDenied):
        jobs.resubmit_job(actor=lab.amir, job=job)
    again = jobs.resubmit_job(actor=lab.alice, job=job)
    assert (again.state, again.gpus, again.environment) == ("waiting", 3, {"KEY": "secret"})


def test_a_drill_preempts_inside_the_slice_and_the_job_resumes(lab):
    lab.fund_halves()
    job = lab.start(lab.bob)
    runs.drill(actor=lab.bob, job=job)
    lab.dispatch()
    lab.wait("1m")
    assert list(job.runs.order_by("number").values_list("outcome", flat=True)) == ["preempted", ""]


def test_a_drill_would_end_a_job_that_is_not_resumable(lab):
    with pytest.raises(Refused, match="not resumable"):
        runs.drill(actor=lab.bob, job=lab.start(lab.bob, resumable=False))


def test_an_extended_slice_is_set_aside_and_protects_the_run(lab):
    _, allocation = lab.fund_halves()
    job = lab.start(lab.bob, gpus=16)
    lab.wait("50m")
    runs.extend_slice(actor=lab.bob, job=job, by_s=HOUR)

    project_funds = load_funds(lab.pool, clock.now())[lab.vision.pk]
    assert project_funds.free_balance == allocation.granted - 16 * (2 * HOUR + 60)
    lab.submit(lab.alice, gpus=8)
    lab.wait("69m")
    assert last_run(job).kill_at is None
    lab.wait("1m")
    assert last_run(job).kill_at


def test_a_slice_is_not_extended_while_a_better_claim_waits(lab):
    lab.fund_halves()
    job = lab.start(lab.bob, gpus=16)
    claim = lab.submit(lab.alice, gpus=8)
    with pytest.raises(Conflict, match=f"alice’s job #{claim.pk}"):
        runs.extend_slice(actor=lab.bob, job=job, by_s=HOUR)


def test_a_slice_is_not_extended_on_a_draining_node_or_past_the_limit(lab):
    lab.fund_halves()
    job = lab.start(lab.bob, gpus=16)
    with pytest.raises(Refused, match="At most 8h"):
        runs.extend_slice(actor=lab.bob, job=job, by_s=8 * HOUR)
    nodes.drain_node(actor=lab.on_call, node=Node.objects.get(name="n2"), reason="Fan")
    with pytest.raises(Conflict, match="n2 is being drained"):
        runs.extend_slice(actor=lab.bob, job=job, by_s=HOUR)


def test_a_slice_is_not_extended_past_the_budget(lab):
    lab.fund(lab.vision, hours=1.5)
    with pytest.raises(Conflict, match="budget does not cover"):
        runs.extend_slice(actor=lab.bob, job=lab.start(lab.bob), by_s=HOUR)


def test_lowering_the_longest_slice_shortens_waiting_jobs_and_tells_their_owners(lab):
    lab.fund_halves()
    job = lab.submit(lab.bob, gpus=8, slice="8h")
    lab.configure(max_slice_s=4 * HOUR)
    lab.dispatch()
    assert (state(job), job.slice_s) == ("running", 4 * HOUR)
    assert "now asks for 4h" in news(lab.bob)[-1]
