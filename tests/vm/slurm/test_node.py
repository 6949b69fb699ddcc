"""Slurm jobs on a node that has cgroups, and that really shuts down."""

from dataclasses import replace

import pytest

from tests.backends import test_contract as contract
from tests.slurm.thorough import test_reboots as reboots
from tests.vm.slurm.node import OPEN_GPUS

pytestmark = pytest.mark.vm

HOG = "dd if=/dev/zero of=/dev/null bs=300M count=1"


def test_a_run_opens_only_the_gpus_that_it_is_reported_to_hold(cluster):
    show = f"{OPEN_GPUS}; echo $CUDA_VISIBLE_DEVICES; echo ready; sleep 3000"
    cluster.start_until_ready(show, "first", job_key="first")
    cluster.start_until_ready(show, "second", job_key="second", ranks=cluster.ranks(gpus=2))

    assert (cluster.log("first"), cluster.log("second")) == ("0 \n0\nready\n", "1 2 \n0,1\nready\n")
    assert list(cluster.report("second").gpus["n1"]) == [1, 2]


def test_a_run_that_goes_over_its_memory_says_so(cluster):
    [rank] = cluster.ranks()

    report = cluster.run(HOG, ranks=[replace(rank, memory_mb=100)], asked_for_memory=True)

    assert (report.exit_code, report.shut_down) == (137, False)
    assert "out of memory" in report.error


def test_an_sbatch_job_that_goes_over_its_memory_says_so(batch):
    report = batch.wait_for_end(batch.submit(HOG, "--mem=100"))

    assert (report.nodes, report.exit_code, report.shut_down) == (["n1"], 137, False)
    assert "out of memory" in report.error


# What of the contract a cgroup could break.
test_streams = contract.test_exit_code_and_both_streams_are_kept
test_notice = contract.test_a_job_that_saves_and_exits_0_was_noticed_but_is_not_done
test_kill = contract.test_a_job_that_ignores_its_notice_is_killed_when_its_grace_ends


@pytest.mark.parametrize("goes_down", ["reboot", "reset"])
def test_jobs_on_a_node_that_goes_down_are_lost_refunded_and_resumed(lab, slurm, node, goes_down):
    jobs = reboots.start_one_of_each(lab, slurm, [reboots.SAVES])

    getattr(node, goes_down)()
    node.wait_until_registered()

    assert reboots.histories(lab, jobs) == {name: ["lost", "finished"] for name in jobs}
    reboots.assert_only_the_second_runs_are_charged(lab)
