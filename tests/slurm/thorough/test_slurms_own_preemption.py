"""A Slurm that preempts the portal's jobs by itself, for those of a partition with a higher tier."""

import pytest

from scheduling.backends.slurm import SlurmBackend
from scheduling.models import Run
from tests.lab import charged, state
from tests.slurm.cluster import running_slurm
from tests.slurm.test_check import trouble
from tests.slurm.test_requeueing import outcomes
from tests.slurm.thorough.test_without_slurmdbd import start_one_of_each
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm


@pytest.fixture(scope="module")
def sandbox():
    with running_slurm(settings=["PreemptType=preempt/partition_prio", "PreemptMode=REQUEUE"]) as slurm:
        slurm.run("scontrol", "update", "PartitionName=gpu", "PriorityTier=10")
        yield slurm


def flags_a_grace(slurm):
    """Of 26.05 only the latest is tested, which no longer does."""
    return (24, 5) <= slurm.release < (26, 5)


@pytest.mark.parametrize("grace_s", [0, 10])
@pytest.mark.parametrize("mode", ["REQUEUE", "CANCEL"])
def test_a_job_that_saves_and_exits_with_0_is_refunded_and_resumed(lab, slurm, mode, grace_s):
    keeps_a_flag = grace_s and flags_a_grace(slurm)
    if keeps_a_flag and mode == "CANCEL":
        pytest.skip("The check refuses this.")
    slurm.run("scontrol", "update", "PartitionName=governed", f"PreemptMode={mode}", f"GraceTime={grace_s}")
    jobs = start_one_of_each(lab, slurm)
    # Slurm 24.05 records no start for a run that it requeues before slurmdbd has heard of it.
    wait_for(
        lambda: slurm.run("sacct", "--allusers", "--allocations", "--format=State").count("RUNNING") == 3
    )

    slurm.sbatch("true", "--nodes=2", "--gpus-per-node=8", partition="gpu")

    lab.until(lambda: all(state(job) in ("finished", "failed", "cancelled") for job in jobs))
    once = ["lost", "finished"]
    # Slurm signals only srun's tasks, so the plain script outlasts the grace. Slurm then requeues it twice.
    assert [outcomes(job) for job in jobs] == [once, ["lost", *once] if keeps_a_flag else once, once]
    assert {run.error or run.engine_error for run in Run.objects.filter(number=1)} == {
        "Slurm itself preempted it."
    }
    assert charged(lab.chat_hours) == sum(run.length_s for run in Run.objects.filter(outcome="finished"))


def test_the_check_refuses_cancelling_after_a_grace_where_no_later_run_could_finish(backend, slurm):
    slurm.run("scontrol", "update", "PartitionName=governed", "PreemptMode=CANCEL", "GraceTime=10")

    refusal = trouble(backend).partition(".")[0]

    assert refusal == ("Give governed PreemptMode=REQUEUE, or GraceTime=0" if flags_a_grace(slurm) else "")
    assert "GraceTime" not in trouble(backend, governed=False)
    for mended in (["PreemptMode=CANCEL", "GraceTime=0"], ["PreemptMode=REQUEUE", "GraceTime=10"]):
        slurm.run("scontrol", "update", "PartitionName=governed", *mended)
        assert trouble(backend) == ""


def test_the_check_refuses_a_qos_that_cancels_after_a_grace_if_the_partition_takes_it():
    with running_slurm(settings=["PreemptType=preempt/qos", "PreemptMode=CANCEL"]) as slurm:

        def refused():
            findings = SlurmBackend(**slurm.options).check(governed=True)
            return [each.text.split()[3] for each in findings if each.severity == "problem"]

        for qos in ("by_default GraceTime=5", "own GraceTime=5 PreemptMode=cancel", "at_once"):
            slurm.run("sacctmgr", "--immediate", "add", "qos", *qos.split())
        slurm.run("sacctmgr", "--immediate", "add", "qos", "kind", "GraceTime=5", "PreemptMode=requeue")
        wait_for(lambda: "QOS=kind" in slurm.run("scontrol", "show", "assoc_mgr", "flags=qos"))
        seen = [refused()]
        for rule in ("DenyQos=own", "AllowQos=own,normal"):
            slurm.run("scontrol", "update", "PartitionName=governed", rule)
            seen.append(refused())

        expected = [["by_default", "own"], ["by_default"], ["own"]]
        assert seen == (expected if flags_a_grace(slurm) else [[]] * 3)


def test_the_check_passes_until_the_cluster_joins_a_federation(backend, slurm):
    slurm.run("scontrol", "update", "PartitionName=governed", "GraceTime=0")
    assert trouble(backend) == ""

    slurm.run("sacctmgr", "--immediate", "add", "federation", "both", "clusters=sandbox")

    try:
        assert "is in a federation" in wait_for(lambda: trouble(backend))
        assert "federation" not in trouble(backend, governed=False)
    finally:
        slurm.run("sacctmgr", "--immediate", "delete", "federation", "both")


def test_the_check_refuses_a_slurm_that_suspends_jobs():
    settings = ["PreemptType=preempt/partition_prio", "PreemptMode=SUSPEND,GANG"]
    with running_slurm(settings=settings) as slurm:
        findings = SlurmBackend(**slurm.options).check(governed=True)

    [problem] = [each.text for each in findings if each.severity == "problem"]
    assert problem.startswith("Take GANG and SUSPEND out of PreemptMode.")
