"""A job that lists several partitions. tests/slurm/thorough/ has it on a real Slurm."""

from dataclasses import replace

import pytest

from gpuportal.core import clock
from scheduling.backends.protocol import RunReport, RunState
from scheduling.backends.submissions import Intake
from scheduling.models import Job
from tests.fake_cluster import outside_work, submission
from tests.lab import charged
from tests.several_pools.test_choosing import reasons

BOTH = ("fast", "slow")


@pytest.fixture
def partitions(two):
    conf = {"slurm_conf": "/etc/slurm.conf"}
    two.make("slurm", h100={"partition": "fast"} | conf, a100={"partition": "slow"} | conf)


@pytest.fixture
def show(two, partitions):
    """`show(h100=..., a100=...)` makes each the whole queue of that pool, and `show(...)` of both."""

    def set_queues(*both, **by_pool):
        for name, fake in two.fakes.items():
            fake.intake = Intake([by_pool[name]] if name in by_pool else list(both))

    return set_queues


def test_it_is_one_job_and_starts_in_the_earlier_partition(two, show, order):
    show(submission("7", queues=BOTH))
    two.cycle(*order)

    job = Job.objects.get()
    assert (two.where(job), job.cluster.name, job.pools) == ("h100", "h100", two.both)
    assert [launch.has_other_queues for launch in two.fakes["h100"].launches.values()] == [True]


def test_it_takes_the_size_that_it_has_in_the_partition_where_it_starts(two, show, order):
    two.fill(two.h100)
    asked = submission("7", queues=BOTH, gpus=8)
    show(h100=asked, a100=replace(asked, gpus=4, cpus_per_gpu=3))
    two.cycle(*order)

    job = Job.objects.get(submission_id="7")
    assert (two.where(job), job.gpus, job.cpus_per_gpu) == ("a100", 4, 3)


def test_it_waits_for_the_only_partition_that_it_fits(two, show, order):
    two.fill(two.h100)
    show(submission("7", queues=BOTH[::-1], gpus=16))
    two.cycle(*order)

    assert "fits in a100 has 8 GPUs" in reasons(Job.objects.get(submission_id="7"))["a100"]
    assert [fake.refusals for fake in two.fakes.values()] == [{}, {}]


def test_one_that_fits_nowhere_is_refused_once(two, show, order):
    show(submission("7", queues=BOTH, gpus=32))
    two.cycle(*order)

    assert "h100 has 16 GPUs. The largest such job that fits in a100" in two.fakes["h100"].refusals["7"]
    assert (two.fakes["a100"].refusals, Job.objects.count()) == ({}, 0)


def test_an_old_reading_of_the_other_partition_does_not_bring_a_cancelled_job_back(two, show):
    asked = submission("7", queues=BOTH, on_hold=True)
    show(asked)
    two.cycle()
    show(a100=asked)
    two.cycle()
    assert list(Job.objects.values_list("state", flat=True)) == ["cancelled"]


def test_one_that_slurm_ran_in_the_other_partition_during_an_outage_is_charged_there(two, show):
    asked = submission("7", queues=BOTH, on_hold=True)
    show(asked)
    two.cycle()
    started_at = clock.now()
    two.lab.sleep("10m")
    show()
    end = RunReport(RunState.EXITED, clock.now(), 0)
    ran = outside_work("7", started_at=started_at, ended_at=clock.now(), submission=asked, run=end)
    two.fakes["a100"].outside = [replace(ran, nodes=["a1"])]
    two.cycle()

    assert list(Job.objects.values_list("state", "pool__name")) == [("finished", "a100")]
    assert charged(two.hours["a100"]) == 600
