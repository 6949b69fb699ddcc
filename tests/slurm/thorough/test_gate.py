"""However a job comes to be requeued, its script starts again only when the portal says so."""

import pytest

from scheduling.backends.protocol import Severity
from scheduling.services import runs
from tests.lab import last_run
from tests.slurm.cluster import ALICE, DEPLOY, running_slurm
from tests.slurm.enforcing import UNTIL_GO, until_running, why
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm

ONCE_UNTIL_GO = f'echo began; [ "$SLURM_RESTART_COUNT" ] || {UNTIL_GO}'


@pytest.fixture(scope="module")
def sandbox():
    with running_slurm(requeueing=True) as slurm:
        yield slurm


@pytest.fixture
def expediting(slurm):
    if slurm.release < (25, 11):
        pytest.skip("--requeue=expedite came with Slurm 25.11")


def beginnings(slurm, job_id):
    return slurm.output(job_id).count("began")


def begun(lab, slurm, script, *options):
    job = lab.adopted(slurm.sbatch(script, "--gpus=1", *options))
    lab.until(lambda: beginnings(slurm, job.submission_id) and last_run(job).launched)
    return job


def wait_until_turned_back(slurm, job_id):
    """Once requeued by the test, and once by the wrapper."""
    wait_for(lambda: slurm.field(job_id, "RestartCnt") == "2", 60)
    wait_for(lambda: slurm.field(job_id, "State") != "COMPLETING")
    assert slurm.field(job_id, "PriorityLong") == "0"


def submitted_while_handed_back(slurm, script, *options):
    slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", "governed")
    job_id = slurm.sbatch(script, "--gpus=1", *options)
    wait_for(lambda: beginnings(slurm, job_id))
    return job_id


@pytest.mark.parametrize("has_ended", [False, True], ids=["running", "ended"])
def test_a_job_that_its_owner_requeues_waits_for_a_portal_that_is_away(lab, slurm, has_ended):
    job_id = begun(lab, slurm, ONCE_UNTIL_GO).submission_id
    if has_ended:
        (slurm.work / "go").touch()
        slurm.wait_for_state(job_id, "COMPLETED")

    slurm.run("scontrol", "requeue", job_id, user=ALICE)

    wait_until_turned_back(slurm, job_id)
    assert beginnings(slurm, job_id) == 1
    lab.until(lambda: slurm.field(job_id, "State") == "COMPLETED")
    lab.until_state(lab.adopted(job_id), "finished")
    assert beginnings(slurm, job_id) == 2
    assert slurm.field(job_id, "admin_comment").endswith(f" run={last_run(lab.adopted(job_id)).key}/2")


def test_a_job_that_requeues_itself_is_started_by_the_portal_each_time(lab, slurm):
    script = """
        id=$SLURM_JOB_ID
        echo began as $(squeue -h -j $id -O admin_comment: | grep -o '[0-9]*$')/${SLURM_RESTART_COUNT:-0}
        [ $(grep -c began slurm-$id.out) = 3 ] || { sleep 1; scontrol requeue $id; sleep 300; }
    """
    job = lab.adopted(slurm.sbatch(script, "--gpus=1"))

    lab.until_state(job, "finished")

    lines = [line for line in slurm.output(job.submission_id).splitlines() if line.startswith("began")]
    released_for, restarts = zip(*(line.split()[-1].split("/") for line in lines), strict=True)
    assert (len(lines), released_for) == (3, restarts)


def test_a_job_that_was_turned_back_runs_once_slurm_has_the_partition(lab, slurm):
    job_id = begun(lab, slurm, ONCE_UNTIL_GO).submission_id
    slurm.run("scontrol", "requeue", job_id, user=ALICE)
    wait_until_turned_back(slurm, job_id)

    slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", "governed")

    slurm.wait_for_state(job_id, "COMPLETED")
    assert (beginnings(slurm, job_id), slurm.field(job_id, "RestartCnt")) == (2, "2")


def test_a_job_that_slurm_starts_in_its_reservation_is_not_turned_back(lab, slurm):
    window = ["StartTime=now", "Duration=60", f"Users={ALICE}", "Nodes=n2"]
    slurm.run("scontrol", "create", "reservation", "ReservationName=repair", *window)
    job_id = begun(lab, slurm, ONCE_UNTIL_GO, "--reservation=repair", "--time=5").submission_id

    slurm.run("scontrol", "requeue", job_id, user=ALICE)

    slurm.wait_for_state(job_id, "COMPLETED")
    assert (beginnings(slurm, job_id), slurm.field(job_id, "RestartCnt")) == (2, "1")


def test_a_short_requeue_delay_is_a_problem_only_without_the_wrapper(backend, slurm):
    def problems():
        return [
            each.text for each in backend.backend.check(governed=True) if each.severity == Severity.PROBLEM
        ]

    assert problems() == []
    wrapper = slurm.folder / "batch_wrapper.sh"
    aside = wrapper.rename(slurm.folder / "aside")
    try:
        assert ["can restart before the portal holds it" in text for text in problems()] == [True]
    finally:
        aside.rename(wrapper)


@pytest.mark.parametrize("how", [[], ["State=SpecialExit"]], ids=["plain", "special exit"])
def test_a_job_that_is_requeued_on_hold_waits_for_the_portal(lab, slurm, how):
    job = begun(lab, slurm, ONCE_UNTIL_GO)

    slurm.run("scontrol", "requeuehold", *how, job.submission_id)

    if how:
        slurm.wait_for_state(job.submission_id, "SPECIAL_EXIT")
    lab.until_state(job, "finished")
    assert list(job.runs.order_by("number").values_list("outcome", flat=True)) == ["requeued", "finished"]


def test_after_a_failed_prolog_a_job_runs_elsewhere_and_a_preemption_requeues_it(lab, slurm):
    (slurm.folder / "prolog-fails").touch()
    script = f"echo began; [ -e once ] || {{ touch once; {UNTIL_GO}; }}"
    job = begun(lab, slurm, f"# gpuportal: no wrapper\n{script}")
    until_running(lab, job)
    assert slurm.field(job.submission_id, "RestartCnt") == "1"
    # Slurm 22 does not count a failed prolog as a failed launch.
    assert slurm.field(job.submission_id, "BatchFlag") == ("1" if slurm.release == (22, 5) else "2")

    runs.drill(actor=lab.alice, job=job)

    lab.until_state(job, "finished")
    assert list(job.runs.order_by("number").values_list("outcome", flat=True))[-2:] == [
        "preempted",
        "finished",
    ]
    assert beginnings(slurm, job.submission_id) == 2


def test_a_job_whose_owner_cannot_log_in_is_tried_once_and_says_why(lab, slurm):
    if slurm.release < (25, 5):
        pytest.skip("Until 25.05, Slurm starts such a job without the login environment")
    job = lab.adopted(slurm.sbatch("true", "--gpus=1", "--export=NONE"))

    lab.until(lambda: "could not load its owner's login environment" in why(job))

    lab.until_state(lab.adopted(slurm.sbatch("true", "--gpus=1", "--export=NIL")), "finished")
    assert (job.runs.count(), slurm.field(job.submission_id, "RestartCnt")) == (1, "1")


def test_an_expedited_requeue_is_turned_down_at_the_prompt(slurm, expediting):
    sbatch = ["sbatch", "--partition=governed", "--gpus=1", "--wrap=true"]

    assert "Use plain --requeue" in slurm.run(*sbatch, "--requeue=expedite", user=ALICE, check=False)
    assert "Submitted" in slurm.run(*sbatch, "--requeue", user=ALICE)


def test_an_expedited_job_that_fails_is_held_by_slurm_and_then_started_by_the_portal(lab, slurm, expediting):
    lab.dispatch()
    job_id = submitted_while_handed_back(
        slurm, f'{ONCE_UNTIL_GO}; [ "$SLURM_RESTART_COUNT" ]', "--requeue=expedite"
    )
    slurm.run(DEPLOY / "gpuportal-slurm", "take-back", "governed")
    job = lab.adopted(job_id)

    (slurm.work / "go").touch()

    slurm.wait_for_state(job_id, "REQUEUE_HOLD")
    lab.until_state(job, "finished")
    assert (beginnings(slurm, job_id), job.runs.count()) == (2, 2)


def test_an_expedited_job_that_slurm_restarts_at_once_is_turned_back(lab, slurm, expediting):
    job_id = submitted_while_handed_back(
        slurm, f'{ONCE_UNTIL_GO}; [ "$SLURM_RESTART_COUNT" ]', "--requeue=expedite"
    )
    slurm.run(DEPLOY / "gpuportal-slurm", "take-back", "governed")
    (slurm.folder / "epilog-fails").touch()

    (slurm.work / "go").touch()

    wait_until_turned_back(slurm, job_id)
    assert beginnings(slurm, job_id) == 1
    lab.until_state(lab.adopted(job_id), "finished")
    assert beginnings(slurm, job_id) == 2


def test_a_job_that_is_left_expediting_is_started_on_another_node(lab, slurm, expediting):
    script = f'{ONCE_UNTIL_GO}; [ "$SLURM_RESTART_COUNT" ]'
    job_id = submitted_while_handed_back(slurm, script, "--requeue=expedite")
    slurm.run(DEPLOY / "gpuportal-slurm", "take-back", "governed")
    job = lab.adopted(job_id)
    slurm.run("scontrol", "update", "PartitionName=governed", "State=DOWN")
    (slurm.folder / "epilog-fails").touch()
    (slurm.work / "go").touch()
    slurm.wait_for_state(job_id, "EXPEDITING")

    lab.until(lambda: slurm.field(job_id, "PriorityLong") == "0")
    slurm.run("scontrol", "update", "PartitionName=governed", "State=UP")

    lab.until_state(job, "finished")
    assert (beginnings(slurm, job_id), job.runs.count()) == (2, 2)
