"""An outage of the portal: Slurm schedules by itself, and use is reconciled afterwards."""

import time

import pytest

from scheduling.models import Cluster, Job, Run
from tests.lab import charged, state
from tests.slurm.cluster import ALICE, BOB, DEPLOY
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm


def test_slurm_runs_the_queue_by_itself_and_the_portal_charges_for_it_afterwards(lab, slurm):
    protected = lab.adopted(slurm.sbatch("until [ -e go ]; do sleep 0.1; done", "--gpus=16"))
    lab.until(lambda: protected.runs.filter(launched=True))
    queued = lab.adopted(slurm.sbatch("sleep 2", "--gpus=4", user=BOB))
    on_hold = slurm.sbatch("true", "--gpus=1", "--hold")

    # From here on the portal is down.
    slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", "governed")
    (slurm.work / "go").touch()
    unseen, ongoing = slurm.sbatch("sleep 1", "--gpus=2", user=BOB), slurm.sbatch("sleep 300", "--gpus=1")
    for job_id in (queued.submission_id, unseen):
        slurm.wait_for_state(job_id, "COMPLETED")
    slurm.wait_for_state(ongoing, "RUNNING")
    assert slurm.field(on_hold, "State") == "PENDING"
    slurm.run(DEPLOY / "gpuportal-slurm", "take-back", "governed")
    afterwards = slurm.sbatch("true", "--gpus=1")
    assert slurm.field(afterwards, "Reason").startswith("JobHeld")

    lab.until_state(lab.adopted(afterwards), "finished")
    assert [state(job) for job in (protected, queued, lab.adopted(unseen))] == ["finished"] * 3
    assert lab.adopted(ongoing).runs.get().holdings.filter(released=False).count() == 1
    bobs = list(Run.objects.filter(job__owner=lab.bob).values_list("engine_run", flat=True))
    wait_for(lambda: slurm.gpu_seconds_by_run().keys() >= set(bobs))
    assert charged(lab.vision_hours) == sum(slurm.gpu_seconds_by_run()[name] for name in bobs) > 0


def test_a_portal_that_is_up_starts_and_holds_nothing_while_slurm_has_the_partition(lab, slurm):
    slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", "governed")
    own = lab.submit(lab.alice, command="true")
    theirs = lab.adopted(slurm.sbatch("sleep 1", "--gpus=1", user=ALICE))

    lab.until_state(theirs, "finished")
    assert Cluster.objects.get().handed_back
    assert not own.runs.exists()

    slurm.run(DEPLOY / "gpuportal-slurm", "take-back", "governed")
    lab.until_state(own, "finished")


def test_runs_that_slurm_has_requeued_meanwhile_come_from_its_history(lab, slurm):
    lab.dispatch()
    slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", "governed")
    script = '[ -n "$SLURM_RESTART_COUNT" ] || { sleep 4; scontrol requeue $SLURM_JOB_ID; }; sleep 2'
    job_id = slurm.sbatch(script, "--gpus=2")
    wait_for(lambda: slurm.field(job_id, "State") == "COMPLETED", 60)
    wait_for(lambda: sum(name.startswith(f"{job_id}@") for name in slurm.gpu_seconds_by_run()) == 2)
    time.sleep(1)

    lab.dispatch()

    job = Job.objects.get()
    recorded = slurm.gpu_seconds_by_run()
    assert (job.state, job.run_count) == ("finished", 2)
    assert charged(lab.chat_hours) == sum(recorded[run.engine_run] for run in job.runs.all())
