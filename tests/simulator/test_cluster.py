from scheduling.planner import plan
from scheduling.planner.snapshot import HOUR
from scheduling.simulator.cluster import Cluster
from tests.planner.builders import HEAVY_A, job, nodes, pool, run, started


def test_a_queue_of_jobs_that_cannot_start_does_not_hide_one_with_another_layout():
    runs = [run("a8", {0: 6}, slice_left=HOUR), run("a9", {1: 6}, slice_left=HOUR)]
    waiting = [job("a1", 4), job("a2", 4), job("a3", 4), job("a4", 4, gpus_per_node=2)]

    decisions = Cluster(pool([HEAVY_A], nodes(2), runs, waiting)).decide(plan)

    assert started(decisions) == {"a4": {0: 2, 1: 2}}
