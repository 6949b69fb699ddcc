"""A Slurm that is down, slow or stuck ends nothing, refunds nothing and starts nothing twice."""

import os
import shutil
import signal
from contextlib import contextmanager
from dataclasses import replace

import pytest

from budgets.models import LedgerEntry
from scheduling.backends.protocol import BackendError, RunState
from scheduling.models import Cluster
from tests.lab import last_run, state
from tests.slurm.cluster import BOB, PATH

pytestmark = pytest.mark.slurm

UNTIL_GO = "until [ -e {}/go ]; do sleep 0.1; done"


@contextmanager
def stopped(slurm):
    slurm.control("stop")
    yield
    slurm.control("start")


@contextmanager
def frozen(slurm):
    controller = int((slurm.folder / "run" / "slurmctld.pid").read_text())
    os.kill(controller, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(controller, signal.SIGCONT)


def with_stand_in(backend, slurm, program, script):
    """The same backend, with a script in place of one of Slurm's commands. `$real` is the command itself."""
    path = slurm.work / program
    path.write_text(f"#!/bin/sh\nreal={shutil.which(program, path=PATH)}\n{script}\n")
    path.chmod(0o755)
    return replace(backend.backend, bin_dir=str(slurm.work))


@pytest.mark.parametrize("outage", [stopped, frozen])
def test_an_outage_leaves_everything_as_it_was(lab, slurm, outage):
    script = UNTIL_GO.format(slurm.work)
    both = [lab.submit(lab.alice, command=script), lab.adopted(slurm.sbatch(script, "--gpus=1"))]
    waiting = lab.adopted(slurm.sbatch("true", "--gpus=16"))
    lab.until(lambda: all(job.runs.filter(launched=True) for job in both))

    with outage(slurm):
        lab.dispatch()
        assert Cluster.objects.get().error
        assert [state(job) for job in (*both, waiting)] == ["running", "running", "waiting"]
        (slurm.work / "go").touch()

    lab.until_state(waiting, "finished")
    assert [(state(job), job.run_count) for job in both] == [("finished", 1)] * 2
    assert not LedgerEntry.objects.filter(kind="refund").exists()


def test_an_error_with_an_empty_list_is_not_an_empty_queue(backend, slurm):
    answer = '{"errors": [{"error": "Unable to contact slurm controller"}], "jobs": []}'
    lying = with_stand_in(backend, slurm, "squeue", f"echo '{answer}'")

    with pytest.raises(BackendError, match="Unable to contact"):
        lying.observe([])


def test_a_submit_that_timed_out_but_took_effect_is_found_again(backend, slurm):
    script = '"$real" "$@"; echo "sbatch: error: Socket timed out on send/recv operation" >&2; exit 1'
    launch = backend.launch("echo once")
    with pytest.raises(BackendError, match="timed out"):
        with_stand_in(backend, slurm, "sbatch", script).start(launch)
    assert backend.report() is None

    backend.backend.start(launch)

    backend.wait_for_end()
    name = f"--name=gpuportal-{launch.run.key}"
    assert slurm.run("squeue", "--noheader", "--states=all", name, "--format=%T") == "COMPLETED"
    assert backend.log() == "once\n"


def test_a_run_whose_srun_cannot_reach_the_controller_has_failed_to_start(backend, slurm):
    script = 'echo "srun: error: Unable to contact slurm controller" >&2; exit 1'

    with_stand_in(backend, slurm, "srun", script).start(backend.launch("true"))

    report = backend.wait_for_end()
    assert report.state == RunState.FAILED_TO_START
    assert "Unable to contact slurm controller" in report.error


def test_a_job_whose_end_the_controller_has_yet_to_hear_of_is_not_requeued_at_once(batch, slurm):
    result = '"${GPUPORTAL_DONE_FILE%/*}/result-0"'
    fields = "exit_code=0 ended_at=1 noticed=no done=no saved=no"
    job_id = batch.submit(f"printf '%s\\n' {fields} >{result}; echo ready; sleep 300")
    batch.wait_until_ready(job_id)

    batch.stop(job_id, grace_s=-5)
    assert slurm.field(job_id, "State") == "RUNNING"

    batch.stop(job_id, grace_s=-60)
    assert slurm.field(job_id, "State") != "RUNNING"


def test_a_gang_that_slurm_does_not_start_is_stopped_refunded_and_retried_elsewhere(lab, slurm):
    lab.configure(start_deadline_s=5, start_attempts=1)
    # It keeps other people off n1, which the portal cannot see.
    neighbour = slurm.sbatch("sleep 300", "--exclusive=user", "--nodelist=n1", user=BOB, partition="gpu")
    slurm.wait_for_state(neighbour, "RUNNING")
    job = lab.submit(lab.alice, gpus=8, command="true")

    lab.until_state(job, "finished")

    first = job.runs.get(number=1)
    assert (first.outcome, job.run_count) == ("failed_to_start", 2)
    assert "Slurm gives the reason" in first.engine_error
    assert first.placement != last_run(job).placement
    lab.chat_hours.refresh_from_db()
    assert lab.chat_hours.charged == 8 * last_run(job).length_s
    assert not slurm.run("squeue", "--noheader", "--partition=governed")
