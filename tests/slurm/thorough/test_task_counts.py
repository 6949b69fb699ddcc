"""Newer releases of Slurm count a job's tasks again when it is updated, as the portal does to start it."""

import pytest

from scheduling.services import runs
from tests.lab import last_run

pytestmark = pytest.mark.slurm

COUNT_TASKS = 'echo "tasks $(srun echo | wc -l)"; [ -n "$SLURM_RESTART_COUNT" ] || { sleep 300 & wait; }'


@pytest.mark.parametrize(
    ("options", "tasks"),
    [
        ("--ntasks=4 --ntasks-per-gpu=2", 4),
        ("--gpus=2 --ntasks-per-gpu=2", 4),
        ("--gres=gpu:2 --ntasks-per-gpu=3", 6),
        ("--gpus-per-node=1 --nodes=2 --ntasks=3 --ntasks-per-node=2", 3),
        ("--gpus-per-node=1 --nodes=2 --ntasks-per-node=2", 4),
    ],
)
def test_a_job_keeps_its_tasks_through_its_start_and_a_preemption(lab, slurm, options, tasks):
    job_id = slurm.sbatch(COUNT_TASKS, *options.split(), "--open-mode=append", "--comment=slice=1m,grace=1s")
    job = lab.adopted(job_id)
    lab.until(lambda: "tasks" in slurm.output(job_id) and last_run(job).launched)

    runs.drill(actor=lab.alice, job=job)
    lab.until_state(job, "finished")

    counts = [line for line in slurm.output(job_id).splitlines() if line.startswith("tasks")]
    assert counts == [f"tasks {tasks}"] * 2
