"""A job without GPUs, which Slurm starts by itself, never sees a preempted run as a success.

After the notice these tests only look on, as if the portal had died.
"""

import pytest

from tests.backends.harness import AWAIT_NOTICE
from tests.backends.saved_url import saved_url
from tests.slurm.cluster import ALICE, DEPLOY
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm

FIRST_RUN_ONLY = '[ "${SLURM_RESTART_COUNT:-0}" = 0 ] || exit 0\n'
WORK = "echo ready; for _ in $(seq 3000); do sleep 0.1; done"
UNTIL_NOTICE = f"echo ready; {AWAIT_NOTICE}"
SAVE = 'touch "$GPUPORTAL_CHECKPOINT_DIR/state"'
POST = 'python3 -c \'import os, urllib.request as web; web.urlopen(os.environ["GPUPORTAL_SAVED_URL"], b"")\''


def dependents_of(slurm, job_id):
    return [slurm.dependent(f"{kind}:{job_id}") for kind in ("afterok", "afterany")]


def test_dependents_wait_for_a_preempted_job_and_start_when_it_has_finished(batch, slurm):
    with saved_url() as portal:
        signals = {
            batch.submit(f"{FIRST_RUN_ONLY}trap 'exit 0' USR1; {WORK}"): "B:SIGUSR1",
            batch.submit(f"{FIRST_RUN_ONLY}{UNTIL_NOTICE}; {SAVE}"): "",
            batch.submit(f"{FIRST_RUN_ONLY}{UNTIL_NOTICE}; {POST}", url=portal.url): "",
            batch.submit(f"{FIRST_RUN_ONLY}{UNTIL_NOTICE}; exit 1"): "",
            batch.submit(f"{FIRST_RUN_ONLY}srun sh -c 'trap \"exit 0\" USR1; {WORK}'", nodes=2): "SIGUSR1",
        }
        saved_before = batch.submit(f"{FIRST_RUN_ONLY}{UNTIL_NOTICE}")
        dependents = [each for job_id in [*signals, saved_before] for each in dependents_of(slurm, job_id)]
        on_failure = [slurm.dependent(f"afternotok:{job_id}") for job_id in signals]
        # The last task has the array's own id, and its requeue must not take the first along.
        array = slurm.sbatch(f"{FIRST_RUN_ONLY}{UNTIL_NOTICE}; {SAVE}", "--gpus=1", "--array=0,1")
        first, last = batch.release(f"{array}_0"), batch.release(f"{array}_1")
        of_array = dependents_of(slurm, array)
        batch.wait_until_ready(*signals, saved_before, first, last)
        wait_for(lambda: slurm.output(list(signals)[-1]).count("ready") == 2)

        for job_id, signal in {**signals, last: ""}.items():
            batch.stop(job_id, signal=signal)
        batch.stop(saved_before, signal="", needs_done_file=True)
        for job_id in [*signals, saved_before, last]:
            wait_for(lambda job_id=job_id: slurm.field(job_id, "State") != "RUNNING")
    assert slurm.field(first, "State") == "RUNNING"
    batch.stop(first, signal="")
    slurm.wait_for_state(first, "PENDING")
    waiting = [*signals, saved_before, last, *dependents, *on_failure, *of_array]
    assert slurm.states_once_it_has_looked(waiting) == {"PENDING"}

    slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", "governed")

    for job_id in [*dependents, *of_array]:
        slurm.wait_for_state(job_id, "COMPLETED")


def test_dependents_start_after_a_job_that_finishes_in_its_grace(batch, slurm):
    unaware = batch.submit(UNTIL_NOTICE)
    says_so = batch.submit(f"trap '{SAVE}; touch $GPUPORTAL_DONE_FILE; exit 0' USR1; {WORK}")
    dependents = [*dependents_of(slurm, unaware), *dependents_of(slurm, says_so)]
    batch.wait_until_ready(unaware, says_so)

    batch.stop(unaware, signal="")
    batch.stop(says_so, signal="B:SIGUSR1")

    for job_id in dependents:
        slurm.wait_for_state(job_id, "COMPLETED")
    assert batch.ending(says_so) == (0, True, True, True, True)


def test_a_job_that_will_not_run_again_has_ended_but_not_well(batch, slurm):
    not_requeued = batch.submit(f"{UNTIL_NOTICE}; {SAVE}", "--no-requeue")
    cancelled = batch.submit(f"trap 'exit 0' TERM; {UNTIL_NOTICE}; {SAVE}; scancel $SLURM_JOB_ID; {WORK}")
    resubmits = batch.submit(f"{UNTIL_NOTICE}; {SAVE}; sbatch -p governed --gpus=1 $0")
    parents = [not_requeued, cancelled, resubmits]
    after_ok, after_any = zip(*(dependents_of(slurm, job_id) for job_id in parents), strict=True)
    batch.wait_until_ready(*parents)

    for job_id in parents:
        batch.stop(job_id, signal="")

    for job_id in after_any:
        slurm.wait_for_state(job_id, "COMPLETED")
    assert [slurm.field(job_id, "State") for job_id in parents] == ["FAILED", "CANCELLED", "FAILED"]
    assert {slurm.field(job_id, "Reason") for job_id in after_ok} == {"DependencyNeverSatisfied"}
    assert batch.ending(not_requeued) == (0, True, False, False, True)


def test_a_copy_that_waits_for_its_parents_success_still_gets_it(batch, slurm):
    again = "sbatch -p governed --gpus=1 --dependency=afterok:$SLURM_JOB_ID $0"
    job_id = batch.submit(f"{UNTIL_NOTICE}; {SAVE}; {again}")
    batch.wait_until_ready(job_id)

    batch.stop(job_id, signal="")

    slurm.wait_for_state(job_id, "COMPLETED")
    [copy] = batch.backend.observe([]).intake.submissions
    assert (copy.unix_account, copy.name) == (ALICE, "slurm_script")


def test_the_portals_own_job_succeeds_in_slurm_only_if_it_has_finished(backend, slurm):
    commands = {
        "saves": f"{UNTIL_NOTICE}; {SAVE}",
        "reports": f"{UNTIL_NOTICE}; {POST}",
        "saved-before": UNTIL_NOTICE,
        "unaware": UNTIL_NOTICE,
        "done": f"{UNTIL_NOTICE}; {SAVE}; touch $GPUPORTAL_DONE_FILE",
    }
    with saved_url() as portal:
        for key, command in commands.items():
            environment = {"GPUPORTAL_SAVED_URL": portal.url} if key == "reports" else {}
            backend.start(command, key, job_key=key, environment=environment)
        for key in commands:
            backend.wait_for_log("ready", key)
            backend.stop(key, signal="", needs_done_file=key == "saved-before")
        reports = [backend.wait_for_end(key) for key in commands]

    assert [report.exit_code for report in reports] == [0] * 5
    states = [slurm.field(report.engine_run.partition("@")[0], "State") for report in reports]
    assert states == ["FAILED", "FAILED", "FAILED", "COMPLETED", "COMPLETED"]
