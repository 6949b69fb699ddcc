"""Slurm's other users and its administrators, and the portal's jobs among them."""

import time

import pytest

from gpuportal.core.errors import Conflict
from scheduling.jobs.waiting_for import WaitKind, WaitsFor
from scheduling.models import Cluster, Job
from scheduling.services import clusters, jobs
from tests.lab import charged, news, state
from tests.slurm.cluster import ALICE, BOB, DEPLOY
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm

UNTIL_GO = "until [ -e go ]; do sleep 0.1; done"


def test_nothing_is_started_or_failed_while_the_partition_is_down(lab, slurm):
    slurm.run("scontrol", "update", "PartitionName=governed", "State=DOWN")
    job = lab.adopted(slurm.sbatch("true", "--gpus=1"))
    lab.dispatch()
    assert not job.runs.exists()

    slurm.run("scontrol", "update", "PartitionName=governed", "State=UP")

    lab.until_state(job, "finished")


def test_a_reservation_is_planned_around_as_maintenance(lab, slurm):
    window = ["StartTime=now+1hour", "Duration=10", "Users=root", "Flags=MAINT", "Nodes=ALL"]
    slurm.run("scontrol", "create", "reservation", "ReservationName=repair", *window)
    long, short = (lab.submit(lab.alice, command="true", slice=length) for length in ("2h", "5m"))

    lab.until_state(short, "finished")

    assert (short.run_count, long.runs.count()) == (1, 0)


def test_a_job_without_gpus_that_waits_holds_up_no_run(lab, slurm):
    first = lab.adopted(slurm.sbatch(UNTIL_GO, "--gpus=1", "--time=60"))
    lab.until(lambda: first.runs.filter(launched=True))
    slurm.sbatch("true", "--nodes=2", "--cpus-per-task=16", "--time=10", user=BOB)

    both = [
        lab.submit(lab.alice, command="true"),
        lab.adopted(slurm.sbatch("true", "--gpus=1", "--time=120")),
    ]

    for job in both:
        lab.until_state(job, "finished")
    assert [job.run_count for job in both] == [1, 1]


def test_a_job_waits_for_cpus_that_outside_work_holds_and_is_not_refused(lab, slurm):
    slurm.wait_for_state(slurm.sbatch(UNTIL_GO, "--nodes=2", "--cpus-per-task=15", user=BOB), "RUNNING")
    job = lab.adopted(slurm.sbatch("true", "--gpus=1", "--cpus-per-task=4"))
    assert (state(job), news(lab.alice)) == ("waiting", [])

    (slurm.work / "go").touch()

    lab.until_state(job, "finished")


def test_an_owner_can_release_a_job_without_gpus_but_not_give_it_some(slurm):
    job_id = slurm.sbatch("true", "--hold")

    assert "denied" in slurm.run(
        "scontrol", "update", f"JobId={job_id}", "Gres=gpu:1", user=ALICE, check=False
    )
    slurm.run("scontrol", "release", job_id, user=ALICE)

    slurm.wait_for_state(job_id, "COMPLETED")


def test_holds_of_an_administrator_and_of_an_owner_outlast_a_hand_back(lab, slurm):
    first = lab.adopted(slurm.sbatch(UNTIL_GO, "--gpus=16"))
    by_administrator, by_owner = (lab.adopted(slurm.sbatch("true", "--gpus=8")) for _ in range(2))
    slurm.run("scontrol", "hold", by_administrator.submission_id)
    jobs.hold_job(actor=lab.alice, job=by_owner)
    (slurm.work / "go").touch()
    lab.until_state(first, "finished")
    assert Job.objects.get(pk=by_administrator.pk).waits_for == WaitsFor(WaitKind.ADMINISTRATOR)

    slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", "governed")

    for job in (by_administrator, by_owner):
        assert slurm.field(job.submission_id, "Reason").startswith("JobHeld")


def test_a_spare_job_that_is_first_seen_in_the_history_stays_spare(lab, slurm):
    lab.dispatch()
    slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", "governed")
    script = f'[ -n "$SLURM_RESTART_COUNT" ] || {{ sleep 4; scontrol requeue $SLURM_JOB_ID; }}; {UNTIL_GO}'
    job_id = slurm.sbatch(script, "--gpus=2", "--comment=spare", "--signal=B:USR1@30")
    wait_for(
        lambda: (slurm.field(job_id, "RestartCnt"), slurm.field(job_id, "State")) == ("1", "RUNNING"), 60
    )
    time.sleep(1)

    job = lab.adopted(job_id)

    assert (job.funded, job.resumable, job.notice_signal) == (False, True, "B:SIGUSR1")
    assert charged(lab.chat_hours) == 0


def test_going_back_to_watching_needs_a_hand_back_first(lab, slurm):
    def watch():
        return clusters.change_cluster(actor=lab.director, cluster=Cluster.objects.get(), governed=False)

    with pytest.raises(Conflict, match="gpuportal-slurm hand-back governed"):
        watch()
    slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", "governed")
    lab.dispatch()

    assert not watch().is_governed
