"""How a job's GPUs, CPUs and memory fit on nodes."""

from dataclasses import replace

from scheduling.planner.decisions import Why
from scheduling.planner.snapshot import HOUR, Reservation
from tests.planner.builders import (
    LIGHT_B,
    account,
    job,
    node,
    nodes,
    pool,
    run,
)

from .promises import gap_before_a_promise, two_half_nodes
from .scenario import AB, QUICK, Scenario, after_slice
from .slices import ALL_BUT_TWO, two_gpus_kept


def two_by_two(name="b1", **fields):
    return job(name, 4, gpus_per_node=2, **fields)


def six_of_each(count, **fields):
    return [run(f"a{10 + n}", {n: 6}, **fields) for n in range(count)]


GPUS_PER_NODE = [
    Scenario(
        "a job that names its GPUs per node is spread even if one node could hold it",
        pool(AB, nodes(2), waiting=[two_by_two()]),
        starts={"b1": {0: 2, 1: 2}},
    ),
    Scenario(
        "its parts go into the tightest gaps",
        pool(AB, nodes(4), [run("a1", {1: 6}), run("a2", {2: 7}), run("a3", {3: 5})], [two_by_two()]),
        starts={"b1": {1: 2, 3: 2}},
    ),
    Scenario(
        "a job that asks for one node is not split over two small ones",
        pool(AB, nodes(2, gpus=2), waiting=[job("b1", 4, gpus_per_node=4), job("b2", 4)]),
        starts={"b2": {0: 2, 1: 2}},
        waits={"b1": Why.NO_NODES},
    ),
    Scenario(
        "its parts never span clusters",
        pool(AB, [node(0), node(1, cluster=1)], waiting=[two_by_two()]),
        waits={"b1": Why.NO_NODES},
    ),
    Scenario(
        "a node with a GPU missing takes a part",
        pool(AB, nodes(2, gpus=7, installed_gpus=8), waiting=[two_by_two()]),
        starts={"b1": {0: 2, 1: 2}},
    ),
    Scenario(
        "a job that finds no room does not speak for one of its size with another layout",
        pool(AB, nodes(2), six_of_each(2, slice_left=HOUR), [job("a1", 4), two_by_two("a2")]),
        starts={"a2": {0: 2, 1: 2}},
    ),
    Scenario(
        "nor does a spare one",
        pool(AB, nodes(2), six_of_each(2), [job("a1", 4, funded=False), two_by_two("a2", funded=False)]),
        starts={"a2": {0: 2, 1: 2}},
    ),
    Scenario(
        "its parts stay within one switch group",
        pool(AB, [node(n, switch=switch) for n, switch in enumerate("xyzy")], waiting=[two_by_two()]),
        starts={"b1": {1: 2, 3: 2}},
    ),
    Scenario(
        "parts too many for one switch group take the groups with the most nodes",
        pool(
            AB,
            [node(n, switch=switch) for n, switch in enumerate("yyzzwx")],
            six_of_each(4),
            [job("b1", 8, gpus_per_node=2)],
        ),
        starts={"b1": {0: 2, 1: 2, 2: 2, 3: 2}},
    ),
    Scenario(
        "each part has its own cheapest victim",
        pool(
            AB,
            nodes(3),
            [*six_of_each(2), run("a1", {0: 2}), run("a2", {1: 2}), run("a3", {2: 8})],
            [two_by_two()],
        ),
        preempts={"a1": Why.SHARE, "a2": Why.SHARE},
    ),
    Scenario(
        "it is promised the time at which its last part comes free",
        pool(
            AB,
            nodes(3),
            [run(f"a{n}", {n: 8}, slice_left=hours * HOUR) for n, hours in enumerate([3, 1, 2])],
            [two_by_two()],
        ),
        promises={"b1": after_slice(2 * HOUR)},
    ),
    Scenario(
        "a long job may have the rest of a node on which a part is promised, and no more",
        pool(
            AB,
            nodes(2),
            [run("a1", {1: 8}, slice_left=HOUR)],
            [two_by_two(), job("a2", 7, slice_s=8 * HOUR), job("a3", 6, slice_s=8 * HOUR)],
            [Reservation("b1", {0: 2, 1: 2}, after_slice(HOUR))],
        ),
        starts={"a3": {0: 6}},
    ),
    Scenario(
        "changing the GPUs per node voids a promise",
        replace(gap_before_a_promise(), waiting=[job("b1", 16, gpus_per_node=4)]),
        voids={"b1": Why.JOB_CHANGED},
    ),
    Scenario(
        "a quick job's parts go onto kept GPUs of two nodes",
        two_gpus_kept(
            [run("a8", {0: 7}, slice_left=HOUR), run("a9", {1: 7}, slice_left=HOUR)],
            [job("a1", 2, gpus_per_node=1, slice_s=QUICK)],
        ),
        starts={"a1": {0: 1, 1: 1}},
    ),
    Scenario(
        "they are not put together to fit the kept GPUs",
        two_gpus_kept(ALL_BUT_TWO, [job("a1", 2, gpus_per_node=1, slice_s=QUICK)]),
    ),
    Scenario(
        "a large job of small parts leaves the kept GPUs free",
        two_gpus_kept(
            [run("a8", {0: 4}, slice_left=HOUR), run("a9", {1: 4}, slice_left=HOUR)],
            [job("a1", 8, gpus_per_node=4)],
        ),
    ),
    Scenario(
        "kept GPUs do not shut out a job that needs most of every node",
        two_gpus_kept([], [job("b1", 14, gpus_per_node=7)]),
        starts={"b1": {0: 7, 1: 7}},
    ),
    Scenario(
        "a run is moved for a part that is a whole node",
        two_half_nodes(job("a1", 8, gpus_per_node=8)),
        preempts={"b1": Why.REPACK},
    ),
    Scenario(
        "a project's own scattered run is not other room for a job that needs a whole node",
        pool(
            [account("a", 8, 0.9), LIGHT_B],
            nodes(2),
            [run("a1", {0: 4}), run("a2", {1: 4}), run("b1", {0: 4, 1: 4}, gpus_per_node=4, priority=-1)],
            [job("b2", 8)],
        ),
        preempts={"a1": Why.NO_OTHER_ROOM, "b1": Why.PRIORITY},
    ),
]


def node_of_64_cpus(runs, waiting, reservations=()):
    return pool(AB, nodes(1, cpus=64, memory_mb=8000), runs, waiting, reservations)


PROPORTIONS = [
    Scenario(
        "a job that names no CPUs needs the node's proportion",
        node_of_64_cpus([run("a1", {0: 1}, cpus_per_gpu=48)], [job("a2", 3), job("a3", 2)]),
        starts={"a3": {0: 2}},
    ),
    Scenario(
        "a run that named no memory holds the node's proportion",
        node_of_64_cpus(
            [run("a1", {0: 4})], [job("a2", 1, memory_mb_per_gpu=4001), job("a3", 1, memory_mb_per_gpu=4000)]
        ),
        starts={"a3": {0: 1}},
    ),
    Scenario(
        "a start with large needs leaves nothing for the next job of the same pass",
        node_of_64_cpus([], [job("a1", 1, cpus_per_gpu=60), job("a2", 1), job("a3", 1, funded=False)]),
        starts={"a1": {0: 1}},
    ),
    Scenario(
        "a run yields its proportion to a job with large needs",
        node_of_64_cpus([run("a1", {0: 1}), run("a2", {0: 4})], [job("b1", 1, cpus_per_gpu=32)]),
        preempts={"a1": Why.SHARE},
    ),
    Scenario(
        "a long job that names no CPUs leaves a promise its own",
        node_of_64_cpus(
            [run("a1", {0: 1}, slice_left=HOUR)],
            [job("b1", 1, cpus_per_gpu=64), job("a2", 1, slice_s=2 * HOUR)],
            [Reservation("b1", {0: 1}, after_slice(HOUR))],
        ),
    ),
    Scenario(
        "GPUs without CPUs are not the ones kept for quick jobs",
        pool(
            AB,
            nodes(2, cpus=64),
            [run("a8", {0: 1}, cpus_per_gpu=64, slice_left=HOUR), ALL_BUT_TWO[1]],
            [job("a1", 1, queued_at=0), job("a2", 1, slice_s=QUICK)],
            quick_reserve_percent=15,
        ),
        starts={"a2": {1: 1}},
    ),
    Scenario(
        "kept GPUs do not shut out a job that needs every CPU of the only node",
        pool(AB, nodes(1, cpus=64), waiting=[job("b1", 1, cpus_per_gpu=64)], quick_reserve_percent=25),
        starts={"b1": {0: 1}},
    ),
]
