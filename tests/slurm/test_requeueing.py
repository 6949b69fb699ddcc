"""Preempting a job that was submitted with sbatch, and jobs that requeue themselves."""

import shutil
from importlib import import_module
from pathlib import Path

import pytest

from scheduling.models import Job
from scheduling.services import runs
from tests.lab import charged, last_run, state
from tests.slurm.cluster import ALICE, BOB
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm

ONLY_THE_FIRST_RUN_GOES_ON = 'echo "run ${SLURM_RESTART_COUNT:-0}"; [ -z "$SLURM_RESTART_COUNT" ] || exit 0\n'
WORK = "echo ready; for _ in $(seq 3000); do sleep 0.1; done"
SUBMITIT_USER = """
import pathlib, time, submitit

class Training(submitit.helpers.Checkpointable):
    calls = 0

    def __call__(self):
        self.calls += 1
        if self.calls == 1:
            pathlib.Path("ready").touch()
            time.sleep(300)
        return f"resumed in call {self.calls}"

executor = submitit.AutoExecutor(folder="submitit-logs", cluster="slurm")
executor.update_parameters(slurm_partition="governed", gpus_per_node=2, timeout_min=30)
print(executor.submit(Training()).result())
"""


def started(lab, slurm, script, *options):
    job_id = slurm.sbatch(script, *options)
    job = lab.adopted(job_id)
    lab.until(lambda: "ready" in slurm.output(job_id) and last_run(job).launched)
    return job


def outcomes(job):
    return list(job.runs.order_by("number").values_list("outcome", flat=True))


def assert_ledger_matches_sacct(lab, slurm, job):
    names = list(job.runs.values_list("engine_run", flat=True))
    wait_for(lambda: slurm.gpu_seconds_by_run().keys() >= set(names))
    assert charged(lab.chat_hours) == sum(slurm.gpu_seconds_by_run()[name] for name in names)


def test_a_plain_script_is_requeued_for_a_better_claim_and_then_resumes(lab, slurm):
    job = started(lab, slurm, ONLY_THE_FIRST_RUN_GOES_ON + WORK, "--gpus=16", "--comment=slice=2s")

    rival = lab.adopted(slurm.sbatch("true", "--gpus=8", user=BOB))
    lab.until_state(job, "finished")

    assert (state(rival), outcomes(job)) == ("finished", ["preempted", "finished"])
    assert "run 0" in slurm.output(job.submission_id)
    assert slurm.output(job.submission_id).endswith("run 1\n")
    assert Job.objects.count() == 2
    assert_ledger_matches_sacct(lab, slurm, job)


@pytest.mark.parametrize(
    ("signal", "program"),
    [
        ("B:USR1", f"trap 'echo saved; exit 0' USR1; {WORK}"),
        ("USR2", f"""srun bash -c 'trap "echo saved; exit 0" USR2; {WORK}'"""),
    ],
    ids=["to the shell", "to the tasks"],
)
def test_a_job_gets_the_signal_that_it_asked_for_and_returns_though_it_exits_0(lab, slurm, signal, program):
    job = started(lab, slurm, ONLY_THE_FIRST_RUN_GOES_ON + program, "--gpus=1", f"--signal={signal}@200")

    runs.drill(actor=lab.alice, job=job)
    lab.until_state(job, "finished")

    assert outcomes(job) == ["preempted", "finished"]
    output = slurm.output(job.submission_id)
    assert output.index("saved\n") < output.index("run 1\n")


def test_a_job_that_ignores_its_signal_is_requeued_when_its_grace_ends(lab, slurm):
    script = f"{ONLY_THE_FIRST_RUN_GOES_ON}trap '' USR1 TERM; {WORK}"
    job = started(lab, slurm, script, "--gpus=1", "--signal=B:USR1", "--comment=grace=3s")

    runs.drill(actor=lab.alice, job=job)
    lab.until_state(job, "finished")

    first = job.runs.get(number=1)
    assert first.outcome == "preempted"
    assert first.ended_at >= first.kill_at


def test_a_job_with_no_requeue_is_cancelled_instead(lab, slurm):
    job = started(lab, slurm, WORK, "--gpus=16", "--no-requeue", "--comment=slice=1s")

    rival = lab.adopted(slurm.sbatch("true", "--gpus=8", user=BOB))
    lab.until_state(rival, "finished")

    assert state(job) == "preempted"
    assert slurm.field(job.submission_id, "State") == "CANCELLED"


def test_a_job_that_requeues_itself_waits_for_the_portal_again(lab, slurm):
    script = f"{ONLY_THE_FIRST_RUN_GOES_ON}sleep 2; scontrol requeue $SLURM_JOB_ID; sleep 300"
    job = lab.adopted(slurm.sbatch(script, "--gpus=2"))

    lab.until_state(job, "finished")

    assert outcomes(job) == ["requeued", "finished"]
    assert all(run.start_reason for run in job.runs.all())  # the planner started both
    assert_ledger_matches_sacct(lab, slurm, job)


def test_unmodified_submitit_checkpoints_when_preempted_and_gives_its_result(lab, slurm):
    # The checkout may be closed to other users, so the researcher gets a copy of the packages.
    for name in ("submitit", "cloudpickle"):
        shutil.copytree(Path(import_module(name).__file__).parent, slurm.work / name)
    shutil.copy(import_module("typing_extensions").__file__, slurm.work)
    notebook = slurm.start("/usr/bin/python3", "-c", SUBMITIT_USER, user=ALICE)
    job = lab.until(Job.objects.first)
    lab.until(lambda: (slurm.work / "ready").exists() and last_run(job).launched)

    runs.drill(actor=lab.alice, job=job)
    lab.until_state(job, "finished")

    assert (job.slice_s, job.notice_signal, job.grace_s) == (1800, "SIGUSR2", 90)
    assert outcomes(job) == ["preempted", "finished"]
    assert notebook.communicate(timeout=120)[0].strip() == "resumed in call 2"


def test_a_script_that_submits_itself_again_on_its_notice_is_not_also_put_back(lab, slurm):
    again = "sbatch --partition=governed --gpus=1 --hold $0"
    job = started(lab, slurm, f"trap '{again}; exit 0' USR1; {WORK}", "--gpus=1", "--signal=B:USR1")

    runs.drill(actor=lab.alice, job=job)
    lab.until_state(job, "preempted")

    assert f"submitted itself again, as {Job.objects.last().submission_id}" in job.note
    assert slurm.field(job.submission_id, "State") == "FAILED"


def test_a_job_that_its_owner_cancels_while_it_is_leaving_stays_cancelled(lab, slurm):
    job = started(lab, slurm, f"trap '' TERM USR1; {WORK}", "--gpus=1", "--signal=B:USR1@2")
    runs.drill(actor=lab.alice, job=job)
    lab.until(lambda: slurm.field(job.submission_id, "State") == "COMPLETING")

    slurm.run("scancel", job.submission_id, user=ALICE)

    lab.until_state(job, "cancelled")
    assert job.run_count == 1
