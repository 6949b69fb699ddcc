"""A booking takes the project's plain sbatch jobs, with nothing added to their scripts."""

from datetime import timedelta

import pytest

from gpuportal.core import clock
from scheduling.monitoring.reconciliation import differences_in
from scheduling.services.bookings.asking import ask_for_booking
from tests.bookings.office import approve
from tests.lab import charged, last_run, state
from tests.slurm.cluster import BOB

pytestmark = pytest.mark.slurm

TRAINING = "trap 'exit 0' TERM; sleep 600 & wait"


def test_in_a_full_pool_an_sbatch_job_starts_with_its_booking_and_costs_nothing_more(lab, slurm):
    lab.configure(handover_s=3, max_grace_s=5)
    # Too little to give chat any claim on a node.
    for allocation in (lab.chat_hours, lab.language.allocations.get()):
        lab.cut(allocation, 0.5)
    options = "--gpus=8", "--nodes=1", "--comment=slice=1s grace=5s"
    others = [lab.adopted(slurm.sbatch(TRAINING, *options, user=BOB)) for _ in range(2)]
    lab.until(lambda: all(state(job) == "running" and last_run(job).launched for job in others))
    starts_at = clock.now() + timedelta(seconds=25)
    asked = ask_for_booking(
        actor=lab.alice,
        project=lab.chat,
        pool=lab.pool,
        gpus=8,
        starts_at=starts_at,
        ends_at=starts_at + timedelta(hours=1),
        purpose="A deadline.",
    )
    booking = approve(lab, asked)

    job_id = slurm.sbatch("sleep 3; echo trained", "--gpus=8", "--nodes=1", "--account=chat")
    job = lab.adopted(job_id)
    lab.until_state(job, "finished")

    run = last_run(job)
    assert (run.number, run.booking, "trained" in slurm.output(job_id)) == (1, booking, True)
    assert 0 <= clock.seconds_between(booking.starts_at, run.started_at) <= 15
    assert charged(lab.chat_hours) == booking.gpu_seconds
    assert sum(job.runs.filter(outcome="preempted").count() for job in others) == 1
    assert list(differences_in(lab.pool)) == []
