"""A job's state changes in one place, which writes its timeline."""

import ast
from pathlib import Path

import pytest

import scheduling
from gpuportal.core import clock
from gpuportal.core.errors import Conflict
from scheduling.backends.protocol import RunReport, RunState
from scheduling.jobs.lifecycle import change_state
from scheduling.models import Job
from scheduling.services import jobs
from scheduling.services.sweeps import cancel_sweep, submit_sweep
from tests.lab import last_run, state

ROOT = Path(scheduling.__file__).parent.parent


def sets_a_jobs_state(node):
    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
        return node.attr == "state" and "job" in ast.unparse(node.value).lower()
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "update":
        return "state" in {each.arg for each in node.keywords} and "job" in ast.unparse(node).lower()
    return False


def test_only_the_lifecycle_sets_a_jobs_state():
    paths = [
        path
        for app in ("scheduling", "budgets", "metrics", "gpuportal")
        for path in ROOT.glob(f"{app}/**/*.py")
    ]
    setters = [path for path in paths if any(map(sets_a_jobs_state, ast.walk(ast.parse(path.read_text()))))]
    assert setters == [ROOT / "scheduling/jobs/lifecycle.py"]


def test_an_ended_job_does_not_come_back(lab):
    job = jobs.cancel_job(actor=lab.bob, job=lab.submit(lab.bob))
    with pytest.raises(Conflict, match="is cancelled, so it cannot be waiting"):
        change_state(job, Job.State.WAITING)


def test_a_change_from_a_stale_state_is_refused(lab):
    stale = lab.submit(lab.bob)
    jobs.cancel_job(actor=lab.bob, job=stale)
    with pytest.raises(Conflict, match="just changed"):
        change_state(stale, Job.State.HELD)
    assert state(stale) == "cancelled"


def test_the_timeline_tells_each_change_with_who_and_why(lab, api, browse):
    lab.fund_halves()
    job = jobs.hold_job(actor=lab.bob, job=lab.submit(lab.bob, gpus=16))
    jobs.release_job(actor=lab.director, job=job)
    lab.dispatch()
    lab.cluster.save(job)
    claim = lab.submit(lab.alice, gpus=8)
    lab.wait("1h")
    lab.cluster.exit(job)
    lab.dispatch()
    lab.cluster.exit(claim)
    lab.dispatch()
    lab.cluster.exit(job)
    lab.dispatch()

    events = api(lab.sam).get(f"/api/v1/jobs/{job.pk}/events/").json()["results"][::-1]
    assert [(each["kind"], each["new_state"], each["run"], each["actor"]) for each in events] == [
        ("held", "held", None, "bob"),
        ("released", "waiting", None, "director"),
        ("started", "running", 1, None),
        ("notice", "running", 1, None),
        ("requeued", "waiting", 1, None),
        ("started", "running", 2, None),
        ("finished", "finished", 2, None),
    ]
    assert [each["old_state"] for each in events[1:]] == [each["new_state"] for each in events[:-1]]
    assert events[3]["text"].startswith(f"Preempted for alice’s job #{claim.pk}")
    timeline = browse(lab.sam).get(job.get_absolute_url()).text.partition('id="timeline"')[2]
    assert all(
        text in timeline for text in ("Submitted", "Released</strong> by director", "Preempted for alice")
    )


def test_why_a_run_was_stopped_outlasts_a_cancellation_in_its_grace(lab):
    lab.fund_halves()
    job = lab.start(lab.bob, gpus=16)
    lab.submit(lab.alice, gpus=8)
    lab.wait("1h")
    jobs.cancel_job(actor=lab.bob, job=job)
    lab.wait("1m")

    assert (state(job), last_run(job).stop, last_run(job).outcome) == ("cancelled", "preemption", "preempted")
    assert list(job.events.filter(kind="notice").order_by("id").values_list("stop", flat=True)) == [
        "preemption",
        "cancel",
    ]


def test_each_job_of_a_cancelled_sweep_has_its_event(lab):
    terms = {"project": lab.vision, "pool": lab.pool, "gpus": 1, "command": "train"}
    sweep = submit_sweep(actor=lab.bob, variations=[{}] * 3, **terms)
    cancel_sweep(actor=lab.bob, sweep=sweep)
    assert [job.events.get().kind for job in sweep.jobs.all()] == ["cancelled"] * 3


def test_a_job_that_is_cancelled_while_it_starts_does_not_blame_the_engine(lab):
    job = lab.submit(lab.alice)
    lab.dispatch()
    jobs.cancel_job(actor=lab.alice, job=job)
    run = job.runs.get()
    lab.cluster.reports[run.key] = RunReport(RunState.FAILED_TO_START, clock.now(), error="ContainerCreating")

    lab.dispatch()

    job.refresh_from_db()
    assert (job.state, job.note, job.engine_error) == ("cancelled", f"Cancelled by {lab.alice}.", "")
    assert job.runs.get().engine_error == "ContainerCreating"
