"""slurmctld saves its state up to 5 s late, so one that is killed forgets the latest jobs, starts and ends.

It then gives ids out again, which is why each test has a Slurm of its own.
"""

import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

import pytest

from scheduling.backends.protocol import LaunchRefused, RunState
from scheduling.models import Job
from tests.lab import charged, last_run, news, state
from tests.slurm.cluster import ALICE, BOB, running_slurm
from tests.slurm.enforcing import UNTIL_GO, until_running
from tests.slurm.thorough.test_faults import stopped
from tests.waiting import is_running, wait_for

pytestmark = pytest.mark.slurm

COUNTED = f"echo $$ >>starts; {UNTIL_GO}"


@pytest.fixture
def slurm():
    with running_slurm() as slurm:
        yield slurm


@pytest.fixture(autouse=True)
def shorter_wait(monkeypatch):
    """No srun step ends here while the controller is down."""
    monkeypatch.setattr("scheduling.backends.slurm.reading.observing.STEP_RETRY", timedelta(seconds=30))


@contextmanager
def forgotten(slurm, *, while_down=lambda: None):
    """The controller crashes afterwards, and has saved nothing of this."""
    saved = slurm.folder / "state" / "job_state"
    with stopped(slurm):
        saved_earlier = saved.read_bytes()
    yield
    slurm.control("kill")
    while_down()
    saved.write_bytes(saved_earlier)
    slurm.control("start")


def starts(slurm):
    path = slurm.work / "starts"
    return [int(pid) for pid in path.read_text().split()] if path.exists() else []


def until_slurm_is_empty(lab, slurm):
    lab.until(lambda: not slurm.run("squeue", "--noheader"))


def test_a_run_that_a_killed_controller_forgot_is_lost_and_what_is_left_of_it_is_ended(backend, slurm):
    with forgotten(slurm):
        backend.start_until_ready("echo $$ ready; sleep 300")
        (pid,) = backend.logged_pids()
        run = replace(backend.ref(), engine_run=backend.report().engine_run)

    at_first = backend.backend.observe([run])
    assert at_first.runs[run.key].state == RunState.RUNNING
    assert all(node.closed_because for node in at_first.nodes)
    wait_for(lambda: backend.backend.observe([run]).runs[run.key].state == RunState.LOST or time.sleep(1), 60)

    backend.backend.clean_up(run)
    wait_for(lambda: not is_running(pid))


def test_a_run_that_began_unseen_is_refused_a_second_start(backend, slurm):
    launch = backend.launch("echo ready; sleep 300")
    with forgotten(slurm):
        backend.backend.start(launch)
        backend.wait_for_log("ready")

    with pytest.raises(LaunchRefused, match="lost track"):
        backend.backend.start(launch)


@pytest.mark.parametrize(("user", "partition"), [(ALICE, "governed"), (BOB, "governed"), (BOB, "gpu")])
def test_the_next_job_with_a_forgotten_ones_id_is_not_taken_for_it(lab, slurm, user, partition):
    with forgotten(slurm):
        old = lab.adopted(slurm.sbatch(COUNTED, "--gpus=8"))
        until_running(lab, old)
    # Slurm alone would send it to a node that still has the old one, and drain that node.
    hold = [] if partition == "governed" else ["--hold"]
    job_id = slurm.sbatch("sleep 3", "--gpus=1", "--output=/dev/null", *hold, user=user, partition=partition)
    assert job_id == old.submission_id

    lab.until_state(old, "failed")
    if hold:
        slurm.run("scontrol", "release", job_id)
    lab.until(lambda: slurm.field(job_id, "State") == "COMPLETED" and not Job.objects.filter(ended_at=None))

    assert (state(old), old.run_count, last_run(old).outcome) == ("failed", 1, "lost")
    assert last_run(old).log_path == ""
    assert "has no record of its job" in news(lab.alice)[-1]
    assert slurm.field(job_id, "RestartCnt") == "0"
    new = Job.objects.exclude(pk=old.pk).values_list("owner__unix_account", "gpus", "state")
    assert list(new) == ([(user, 1, "finished")] if partition == "governed" else [])


def test_a_job_whose_start_was_forgotten_is_lost_and_runs_again(lab, slurm):
    job_id = slurm.sbatch(COUNTED, "--gpus=8")
    with forgotten(slurm):
        job = lab.adopted(job_id)
        until_running(lab, job)
        wait_for(lambda: starts(slurm))

    lab.until(lambda: len(starts(slurm)) == 2)
    assert not is_running(starts(slurm)[0])
    (slurm.work / "go").touch()
    lab.until_state(job, "finished")

    assert [run.outcome for run in job.runs.order_by("number")] == ["lost", "finished"]
    assert charged(lab.chat_hours) == 8 * last_run(job).length_s


def test_a_job_that_finished_while_the_controller_was_down_is_not_run_again(lab, slurm):
    def finish():
        (slurm.work / "go").touch()
        wait_for(lambda: list(slurm.work.glob("*/slurm-*/runs/1/result-0")))

    job_id = slurm.sbatch(COUNTED, "--gpus=8")
    with forgotten(slurm, while_down=finish):
        job = lab.adopted(job_id)
        until_running(lab, job)

    until_slurm_is_empty(lab, slurm)

    assert (state(job), len(starts(slurm)), Job.objects.count()) == ("finished", 1, 1)


@pytest.mark.parametrize("way_in", ["sbatch", "portal"])
@pytest.mark.parametrize("is_seen", [True, False], ids=["seen", "unseen"])
def test_a_job_whose_end_was_forgotten_is_cancelled_in_slurm(lab, slurm, way_in, is_seen, monkeypatch):
    monkeypatch.setattr("scheduling.backends.slurm.reading.observing.NODE_RETRY", timedelta(seconds=3))
    script = f"cd {slurm.work}; {COUNTED}"
    if way_in == "sbatch":
        job = lab.adopted(slurm.sbatch(script, "--gpus=1"))
    else:
        job = lab.submit(lab.alice, command=script)
    until_running(lab, job)
    wait_for(lambda: starts(slurm))
    with forgotten(slurm):
        (slurm.work / "go").touch()
        wait_for(lambda: not slurm.run("squeue", "--noheader"))
        if is_seen:
            lab.until_state(job, "finished")
    assert slurm.run("squeue", "--noheader", "--format=%T") == "RUNNING"

    until_slurm_is_empty(lab, slurm)

    assert (state(job), job.run_count, len(starts(slurm)), Job.objects.count()) == ("finished", 1, 1, 1)
    assert charged(lab.chat_hours) == last_run(job).length_s
    assert any("does not run again" in text for text in news(lab.alice)) == (way_in == "sbatch")


def test_a_job_whose_requeue_was_forgotten_is_requeued_again(lab, slurm):
    job = lab.adopted(slurm.sbatch(COUNTED, "--gpus=1"))
    until_running(lab, job)
    wait_for(lambda: starts(slurm))
    with forgotten(slurm):
        slurm.run("scontrol", "requeuehold", job.submission_id)
        lab.until_state(job, "waiting")
    (slurm.work / "go").touch()

    lab.until_state(job, "finished")

    assert [run.outcome for run in job.runs.order_by("number")] == ["requeued", "finished"]
    assert len(starts(slurm)) == 2
