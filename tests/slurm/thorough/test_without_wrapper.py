"""A job submitted under the first release's hook has no wrapper, so its dependents are kept back."""

import time

import pytest

from scheduling.models import Job
from scheduling.services import runs
from tests.lab import last_run, state
from tests.release.sources import unpack
from tests.slurm.test_requeueing import ONLY_THE_FIRST_RUN_GOES_ON, WORK, outcomes, started
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm

LEAVES_ON_ITS_SIGNAL = f"{ONLY_THE_FIRST_RUN_GOES_ON}trap 'exit 0' USR1; {WORK}"


@pytest.fixture(autouse=True)
def _first_releases_hook(slurm, tmp_path):
    present = (slurm.folder / "job_submit.lua").read_text()
    slurm.change_hook((unpack("f5154f2", tmp_path) / "deploy/slurm/job_submit.lua").read_text())
    yield
    slurm.change_hook(present)


def test_the_check_says_what_to_install(backend):
    [finding] = [each for each in backend.backend.check(governed=True) if each.severity != "ok"]

    assert finding.severity == "warning"
    assert "job_submit.lua and batch_wrapper.sh" in finding.text


def test_dependents_wait_although_slurm_saw_the_job_complete(lab, slurm):
    job = started(lab, slurm, LEAVES_ON_ITS_SIGNAL, "--gpus=1", "--signal=B:USR1")
    after_ok = f"afterok:{job.submission_id}"
    plain = [slurm.dependent(after_ok), slurm.dependent(f"afterany:{job.submission_id}", "--array=1-3%2")]
    held, with_gpus = slurm.dependent(after_ok, "--hold"), slurm.dependent(after_ok, "--gpus=1")
    adopted = lab.adopted(with_gpus)

    runs.drill(actor=lab.alice, job=job)
    lab.dispatch()
    slurm.wait_for_state(job.submission_id, "COMPLETED")
    # Slurm does this by itself, but for held jobs only once a minute.
    for job_id in (plain[0], with_gpus):
        slurm.run("scontrol", "update", f"JobId={job_id}", "Dependency=")
    assert slurm.states_once_it_has_looked([*plain, held, with_gpus]) == {"PENDING"}
    lab.until(lambda: slurm.field(job.submission_id, "State") == "PENDING")
    assert slurm.states_once_it_has_looked([*plain, held, with_gpus]) == {"PENDING"}
    lab.until_state(adopted, "finished")

    assert outcomes(job) == ["preempted", "finished"]
    assert last_run(adopted).started_at >= last_run(job).ended_at
    lab.until(
        lambda: {each for job_id in plain for each in slurm.field(job_id, "State").split()} == {"COMPLETED"}
    )
    assert (slurm.field(held, "Reason"), slurm.field(held, "admin_comment")) == ("JobHeldUser", "")


def test_if_the_job_will_not_run_again_only_those_that_need_its_success_stay_on_hold(lab, slurm):
    job = started(lab, slurm, LEAVES_ON_ITS_SIGNAL, "--gpus=1", "--signal=B:USR1", "--no-requeue")
    after_ok, after_any = (slurm.dependent(f"{kind}:{job.submission_id}") for kind in ("afterok", "afterany"))

    runs.emergency_stop(actor=lab.director, job=job, reason="Smoke")
    lab.until(lambda: slurm.field(after_any, "State") == "COMPLETED")

    assert state(job) == Job.State.PREEMPTED
    assert slurm.states_once_it_has_looked([after_ok]) == {"PENDING"}


def test_dependents_wait_for_each_task_of_an_array(batch, slurm):
    array = slurm.sbatch(LEAVES_ON_ITS_SIGNAL, "--gpus=1", "--array=0,1")
    tasks = [batch.release(f"{array}_{number}") for number in range(2)]
    dependent = slurm.dependent(f"afterok:{array}")
    batch.wait_until_ready(*tasks)
    for task in tasks:
        batch.stop(task, signal="B:SIGUSR1")
        slurm.wait_for_state(task, "COMPLETED")

    reasons = []
    for task in tasks:
        batch.backend.requeue(task)
        batch.backend.clean_up(batch.ref(task))
        assert slurm.states_once_it_has_looked([dependent]) == {"PENDING"}
        reasons.append(slurm.field(dependent, "Reason"))

    assert reasons == ["JobHeldUser", "Dependency"]


def test_a_job_that_exits_on_its_notice_is_not_charged_until_it_is_requeued(lab, slurm):
    """Slurm 22's sacct moves the end of such a run to the requeue, though its GPUs were free before."""
    job = started(lab, slurm, f"trap 'exit 0' USR1; {WORK}", "--gpus=1", "--signal=B:USR1")
    runs.drill(actor=lab.alice, job=job)
    lab.dispatch()
    slurm.wait_for_state(job.submission_id, "COMPLETED")
    name = last_run(job).engine_run
    held = wait_for(lambda: name in (recorded := slurm.gpu_seconds_by_run()) and recorded)[name]
    time.sleep(2)

    lab.until(lambda: slurm.field(job.submission_id, "State") == "PENDING")

    assert job.runs.get(number=1).length_s == held
