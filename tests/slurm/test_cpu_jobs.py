"""The portal's jobs without GPUs, beside GPU jobs and plain sbatch jobs. A node has 16 CPUs and 8 GPUs."""

import pytest

from scheduling.models import Job, OutsideRun
from tests.lab import last_run, state

pytestmark = pytest.mark.slurm

ON_N1 = {"command": "sleep 300", "excluded_nodes": ["n2"], "grace_s": 1}


def test_one_runs_beside_busy_gpus_and_yields_to_an_sbatch_job_that_needs_its_cpus(lab, slurm):
    plain = slurm.sbatch("sleep 300", "--nodelist=n2")
    helper = lab.submit(lab.alice, 0, cpus=2, memory_gb=0.5, **ON_N1)
    training = lab.submit(lab.alice, 8, **ON_N1)
    lab.until(lambda: all(job.runs.filter(launched=True) for job in (helper, training)))

    given = slurm.field(last_run(helper).engine_run.partition("@")[0], "tres-alloc")
    assert ("cpu=2,mem=512M" in given, "gpu" in given) == (True, False)
    assert slurm.field(plain, "State") == "RUNNING"
    assert (Job.objects.count(), OutsideRun.objects.count()) == (2, 0)

    slurm.run("scancel", last_run(training).engine_run.partition("@")[0])
    greedy = lab.adopted(slurm.sbatch("true", "--gpus=1", "--cpus-per-gpu=16", "--nodelist=n1"))
    lab.until_state(greedy, "finished")

    assert greedy.run_count == 1
    assert helper.runs.get(number=1).outcome == "preempted"
    lab.until(lambda: state(helper) == "running" and helper.run_count == 2)
