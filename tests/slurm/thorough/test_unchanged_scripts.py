"""Researchers' own sbatch scripts, with the real portal's processes. chat and vision each have 8 GPUs."""

import pytest

from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess
from tests.slurm.cluster import ALICE, BOB
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm

PATIENCE_S = 180
LONGEST_SLICE_S = 2
NEVER_SAVES = "echo started >>$USER.txt; sleep 12; echo result >>$USER.txt"
# It waits at step 25 for its signal, saves, and exits with 0.
TRAINING = """
step=$(cat "$GPUPORTAL_CHECKPOINT_DIR/step" 2>/dev/null || echo 0)
trap 'echo $step >"$GPUPORTAL_CHECKPOINT_DIR/step"; exit 0' USR1
while ((step < 40)); do
    step=$((step + 1))
    echo $step >model
    while ((step == 25)); do echo ready; sleep 0.2; done
done
"""


@pytest.fixture(scope="module")
def live_lab(sandbox):
    sandbox.reset()
    with PortalProcess() as portal:
        yield LiveLab(portal, "slurm", sandbox.options, max_slice_s=LONGEST_SLICE_S)


def phases_once_finished(lab, *jobs):
    wait_for(lambda: all(lab.state(job) == "finished" for job in jobs), PATIENCE_S)
    return [[run["phase"] for run in lab.runs(job)] for job in jobs]


def test_a_dependent_starts_on_the_finished_model_and_not_on_the_one_saved_at_a_preemption(live_lab, slurm):
    training_id = slurm.sbatch(TRAINING, "--gpus=16", "--signal=B:USR1")
    publishing = slurm.sbatch("cat model", f"--dependency=afterok:{training_id}")
    training = live_lab.adopted(training_id)
    wait_for(lambda: "ready" in slurm.output(training_id), PATIENCE_S)

    rival = live_lab.adopted(slurm.sbatch("true", "--gpus=8", "--time=5", user=BOB))

    assert phases_once_finished(live_lab, training, rival) == [["preempted", "finished"], ["finished"]]
    slurm.wait_for_state(publishing, "COMPLETED")
    assert slurm.output(publishing) == "40\n"


def test_a_sliced_job_that_finishes_in_its_grace_is_not_run_again(live_lab, slurm):
    script = "echo ready; until [ -e go ]; do sleep 0.1; done; echo result"
    job_id = slurm.sbatch(script, "--gpus=16", "--comment=slice=1s")
    dependent, job = slurm.dependent(f"afterok:{job_id}"), live_lab.adopted(job_id)
    wait_for(lambda: "ready" in slurm.output(job_id), PATIENCE_S)
    rival = live_lab.adopted(slurm.sbatch("true", "--gpus=8", "--time=5", user=BOB))
    wait_for((slurm.work / ALICE / f"slurm-{job_id}/runs/1/notice").exists, PATIENCE_S)

    (slurm.work / "go").touch()

    assert phases_once_finished(live_lab, job, rival) == [["finished"], ["finished"]]
    assert slurm.output(job_id) == "ready\nresult\n"
    slurm.wait_for_state(dependent, "COMPLETED")


def test_a_save_that_is_made_elsewhere_and_reported_makes_an_exit_a_preemption(live_lab, slurm):
    script = """
        [ "$GPUPORTAL_RUN" = 1 ] || exit 0
        echo ready; until [ -e "$GPUPORTAL_NOTICE_FILE" ]; do sleep 0.1; done
        python3 -c 'import os, urllib.request as web; web.urlopen(os.environ["GPUPORTAL_SAVED_URL"], b"")'
    """
    job_id = slurm.sbatch(script, "--gpus=1", "--comment=slice=1s")
    dependent, job = slurm.dependent(f"afterany:{job_id}"), live_lab.adopted(job_id)
    wait_for(lambda: "ready" in slurm.output(job_id), PATIENCE_S)

    live_lab.post("alice", f"jobs/{job}/drill/")

    wait_for(lambda: slurm.field(job_id, "State") == "PENDING", PATIENCE_S)
    assert slurm.states_once_it_has_looked([dependent]) == {"PENDING"}
    assert phases_once_finished(live_lab, job) == [["preempted", "finished"]]
    assert live_lab.runs(job)[0]["saved_at"]


def test_two_teams_scripts_that_never_save_both_finish_on_their_first_run(live_lab, slurm):
    """alice holds twice her share for far longer than any slice, while bob waits within his."""
    first = live_lab.adopted(slurm.sbatch(NEVER_SAVES, "--gpus=16", "--time=2-0"))
    wait_for((slurm.work / f"{ALICE}.txt").exists, PATIENCE_S)
    second = live_lab.adopted(slurm.sbatch(NEVER_SAVES, "--gpus=8", "--time=2-0", user=BOB))
    assert (live_lab.state(first), live_lab.state(second)) == ("running", "waiting")

    assert phases_once_finished(live_lab, first, second) == [["finished"], ["finished"]]
    for user in (ALICE, BOB):
        assert (slurm.work / f"{user}.txt").read_text() == "started\nresult\n"
    # With a notice it would have finished too, in its grace.
    assert not list(slurm.work.glob("*/slurm-*/runs/*/notice"))
