"""A Slurm that preempts the portal's jobs by itself, for those of a partition with a higher tier."""

import pytest

from scheduling.backends.slurm import SlurmBackend
from scheduling.models import Run
from tests.lab import charged, state
from tests.slurm.cluster import running_slurm
from tests.slurm.test_check import trouble
from tests.slurm.test_requeueing import outcomes
from tests.slurm.thorough.test_without_slurmdbd import ACCOUNTING, start_one_of_each
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm


@pytest.fixture(scope="module")
def sandbox():
    with running_slurm(settings=["PreemptType=preempt/partition_prio", "PreemptMode=REQUEUE"]) as slurm:
        slurm.run("scontrol", "update", "PartitionName=gpu", "PriorityTier=10")
        yield slurm


@pytest.mark.parametrize("grace_s", [0, 10])
@pytest.mark.parametrize("mode", ["REQUEUE", "CANCEL"])
def test_a_job_that_saves_and_exits_with_0_is_refunded_and_resumed(lab, slurm, mode, grace_s):
    slurm.run("scontrol", "update", "PartitionName=governed", f"PreemptMode={mode}", f"GraceTime={grace_s}")
    jobs = start_one_of_each(lab, slurm)

    slurm.sbatch("true", "--nodes=2", "--gpus-per-node=8", partition="gpu")

    lab.until(lambda: all(state(job) in ("finished", "failed", "cancelled") for job in jobs))
    assert [outcomes(job) for job in jobs] == [["lost", "finished"]] * 3
    assert {run.error or run.engine_error for run in Run.objects.filter(number=1)} == {
        "Slurm itself preempted it."
    }
    assert charged(lab.chat_hours) == sum(run.length_s for run in Run.objects.filter(number=2))


def test_the_check_passes_until_the_cluster_joins_a_federation(backend, slurm):
    assert trouble(backend) == ""

    slurm.run("sacctmgr", "--immediate", "add", "federation", "both", "clusters=sandbox")

    try:
        assert "is in a federation" in wait_for(lambda: trouble(backend))
        assert "federation" not in trouble(backend, governed=False)
    finally:
        slurm.run("sacctmgr", "--immediate", "delete", "federation", "both")


def test_the_check_refuses_a_slurm_that_suspends_jobs():
    settings = ["PreemptType=preempt/partition_prio", "PreemptMode=SUSPEND,GANG", *ACCOUNTING]
    with running_slurm(settings=settings) as slurm:
        findings = SlurmBackend(**slurm.options).check(governed=True)

    [problem] = [each.text for each in findings if each.severity == "problem"]
    assert problem.startswith("Take GANG and SUSPEND out of PreemptMode.")
