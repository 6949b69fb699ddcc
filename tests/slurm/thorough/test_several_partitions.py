"""`sbatch -p fast,slow`, where each is the partition of a pool, on a Slurm that enforces its accounts."""

import secrets

import pytest

from budgets.services import allocations
from gpuportal.core.services import people
from scheduling.dispatcher import dispatch
from scheduling.models import Job, OutsideRun
from scheduling.services import clusters, runs
from scheduling.services.repairs.maintenance import pause_pool
from tests.lab import Lab, charged, days, state
from tests.slurm.cluster import BOB, DEPLOY
from tests.slurm.conftest import SlurmLab
from tests.slurm.enforcing import UNTIL_GO, enforcing_slurm, until_running

pytestmark = pytest.mark.slurm

SAVING = f"""
saved=$GPUPORTAL_CHECKPOINT_DIR/saved
if [ -e $saved ]; then echo "resumed in $SLURM_JOB_PARTITION"; exit 0; fi
trap 'touch $saved; exit 0' USR1
echo ready
{UNTIL_GO}
"""


class TwoPartitions(SlurmLab):
    def __init__(self, slurm):
        Lab.__init__(self, backend="slurm", options=slurm.options | {"partition": "fast"})
        self.bob = people.change_person(actor=self.director, person=self.bob, unix_account=BOB)
        slow = slurm.options | {"partition": "slow"}
        self.other = clusters.add_cluster(
            actor=self.director, pool="a100", name="a100", backend="slurm", options=slow, governed=True
        ).pool
        self.hours = [
            allocations.grant(
                actor=self.director, account=self.vision, pool=pool, period=days(30), gpu_hours=5000
            )
            for pool in (self.pool, self.other)
        ]

    def dispatch(self):
        for pool in (self.other, self.pool):
            dispatch(pool.pk)


@pytest.fixture(scope="module")
def sandbox():
    for slurm in enforcing_slurm():
        # Slurm itself would try slow first.
        slurm.run("scontrol", "create", "PartitionName=fast", "Nodes=n1")
        slurm.run("scontrol", "create", "PartitionName=slow", "Nodes=n2", "PriorityTier=5")
        hook = (slurm.folder / "job_submit.lua").read_text()
        slurm.change_hook(
            hook.replace("{ governed = true }", "{ governed = true, fast = true, slow = true }")
        )
        yield slurm


@pytest.fixture
def lab(db, slurm, settings):
    settings.INSTALL_ID = secrets.token_hex(4)
    return TwoPartitions(slurm)


def test_an_array_fills_the_earlier_partition_and_is_charged_where_each_task_ran(lab, slurm):
    job_id = slurm.sbatch(UNTIL_GO, "--gpus=8", "--array=1-3", user=BOB, partition="fast,slow")
    tasks = [lab.adopted(f"{job_id}_{task}") for task in (1, 2, 3)]
    for task in tasks[:2]:
        until_running(lab, task)
    assert [slurm.field(task.submission_id, "Partition") for task in tasks[:2]] == ["fast", "slow"]
    assert state(tasks[2]) == "waiting"

    slurm.run("scancel", tasks[2].submission_id, user=BOB)
    lab.until_state(tasks[2], "cancelled")
    (slurm.work / "go").touch()
    lab.until(lambda: [state(task) for task in tasks[:2]] == ["finished"] * 2)

    by_slurm = slurm.gpu_seconds_by_run
    names = [task.runs.get().engine_run for task in tasks[:2]]
    lab.until(lambda: by_slurm().keys() >= set(names))
    assert [charged(each) for each in lab.hours] == [by_slurm()[name] for name in names]
    assert (Job.objects.count(), OutsideRun.objects.count()) == (3, 0)


def test_after_a_preemption_it_resumes_in_the_other_partition(lab, slurm):
    job_id = slurm.sbatch(SAVING, "--gpus=1", "--signal=B:USR1@30", user=BOB, partition="fast,slow")
    job = lab.adopted(job_id)
    lab.until(lambda: "ready" in slurm.output(job_id))
    until_running(lab, job)
    runs.drill(actor=lab.bob, job=job)
    pause_pool(actor=lab.on_call, pool=lab.pool, reason="Cooling.")
    lab.until_state(job, "finished")

    assert [run.cluster.name for run in job.runs.order_by("number")] == ["h100", "a100"]
    assert "resumed in slow" in slurm.output(job_id)
    assert Job.objects.count() == 1


def test_a_job_that_slurm_starts_after_a_hand_back_is_still_one_job(lab, slurm):
    pause_pool(actor=lab.on_call, pool=lab.pool, reason="Cooling.")
    pause_pool(actor=lab.on_call, pool=lab.other, reason="Cooling.")
    job = lab.adopted(slurm.sbatch("sleep 2", "--gpus=1", "--nodelist=n1", user=BOB, partition="slow,fast"))
    try:
        for partition in ("fast", "slow"):
            slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", partition)
        lab.until_state(job, "finished")
    finally:
        for partition in ("fast", "slow"):
            slurm.run(DEPLOY / "gpuportal-slurm", "take-back", partition)

    assert (job.runs.get().cluster.name, Job.objects.count()) == ("h100", 1)
    assert charged(lab.hours[0]) > charged(lab.hours[1]) == 0
