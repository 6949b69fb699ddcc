"""More of the reasons for which an enforcing Slurm keeps a job waiting."""

import pytest

from scheduling.jobs.waiting_for import WaitKind
from tests.lab import charged, last_run, news, state
from tests.slurm.cluster import ALICE, BOB
from tests.slurm.enforcing import UNTIL_GO, enforcing_lab, enforcing_slurm, limit, until_running, why

pytestmark = pytest.mark.slurm

sandbox = pytest.fixture(enforcing_slurm, scope="module", name="sandbox")
lab = pytest.fixture(enforcing_lab, name="lab")


def test_a_limit_of_the_default_qos_and_a_licence_are_waited_for(lab, slurm):
    limit(slurm, "qos", "normal", "MaxTRESPU=gres/gpu=2")
    until_running(lab, lab.adopted(slurm.sbatch(UNTIL_GO, "--gpus=2", "--licenses=solver:2", user=BOB)))
    over_qos = lab.submit(lab.bob, command="true")
    unlicensed = lab.adopted(slurm.sbatch("true", "--gpus=1", "--account=chat", "--licenses=solver"))

    assert f"QOSMaxGRESPerUser: {BOB} in the QOS normal" in why(over_qos)
    assert "Licenses: solver" in why(unlicensed)
    (slurm.work / "go").touch()
    for job in (over_qos, unlicensed):
        lab.until_state(job, "finished")
        assert job.runs.count() == 1


def test_a_limit_that_only_slurm_judges_takes_the_gpus_back_at_once(lab, slurm):
    limit(slurm, "account", "chat", "GrpTRES=cpu=1")
    both = [
        lab.adopted(slurm.sbatch("true", "--gpus=1", "--cpus-per-task=2", "--account=chat")),
        lab.submit(lab.alice, command="true"),
    ]

    lab.until(lambda: all("AssocGrpCpuLimit" in why(job) for job in both))

    assert charged(lab.chat_hours) == 0
    limit(slurm, "account", "chat", "GrpTRES=cpu=-1")
    for job in both:
        lab.until_state(job, "finished")


def test_a_limit_on_submissions_makes_the_portals_job_wait(lab, slurm):
    limit(slurm, "account", "chat", "MaxSubmitJobs=1")
    slurm.sbatch("true", "--hold", "--account=chat", partition="gpu")
    job = lab.submit(lab.alice, command="true")

    lab.until(lambda: "AssocMaxSubmitJobLimit" in why(job))

    assert last_run(job).was_kept_waiting


def test_a_job_whose_time_runs_into_a_reservation_moves_to_another_node(lab, slurm):
    until_running(lab, lab.submit(lab.bob, gpus=1, command=f"cd {slurm.work}; {UNTIL_GO}"))
    busy = slurm.run("squeue", "--noheader", "--states=running", "--format=%N")
    window = ["StartTime=now+3hours", "Duration=10", "Users=root", "Flags=IGNORE_JOBS", f"Nodes={busy}"]
    slurm.run("scontrol", "create", "reservation", "ReservationName=repair", *window)
    job = lab.adopted(slurm.sbatch("true", "--gpus=1", "--account=chat", "--time=600", "--comment=slice=5m"))

    lab.until_state(job, "finished")

    assert [node.name for node in last_run(job).nodes()] != [busy]


def test_a_job_whose_dependency_has_failed_can_never_start_and_its_owner_is_told(lab, slurm):
    parent = slurm.sbatch("sleep 1; false")
    job = lab.adopted(slurm.dependent(f"afterok:{parent}", "--gpus=1", "--account=chat"))
    slurm.wait_for_state(parent, "FAILED")

    lab.until(lambda: "It can never start" in why(job))

    assert job.wait_kind == WaitKind.FAILED_DEPENDENCY
    assert ["can never start" in text for text in news(lab.alice)] == [True]


def test_a_job_that_is_put_back_with_special_exit_runs_again(lab, slurm):
    job = lab.adopted(slurm.sbatch(f'[ "$SLURM_RESTART_COUNT" ] || {UNTIL_GO}', "--gpus=1", "--account=chat"))
    until_running(lab, job)

    slurm.run("scontrol", "requeuehold", "State=SpecialExit", job.submission_id)

    lab.until_state(job, "finished")
    assert (state(job), job.runs.count()) == ("finished", 2)


def test_an_expedited_requeue_is_turned_down(slurm):
    """Slurm 22 lacks it, so the bit of --kill-on-invalid-dep stands in for its bit."""
    hook = (slurm.folder / "job_submit.lua").read_text()
    slurm.change_hook(hook.replace("slurm.EXPEDITED_REQUEUE", "slurm.KILL_INV_DEP"))
    sbatch = ["sbatch", "--partition=governed", "--gpus=1", "--wrap=true"]
    try:
        assert "Use plain --requeue" in slurm.run(
            *sbatch, "--kill-on-invalid-dep=yes", user=ALICE, check=False
        )
        assert "Submitted" in slurm.run(*sbatch, "--kill-on-invalid-dep=no", user=ALICE)
    finally:
        slurm.change_hook(hook)
