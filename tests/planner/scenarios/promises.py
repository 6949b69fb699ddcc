"""Rules 8 and 9: reservations, and nodes that drain or are lost."""

from dataclasses import replace

from scheduling.planner.decisions import Why
from scheduling.planner.snapshot import DAY, HOUR, Reservation
from tests.planner.builders import (
    GRACE,
    HANDOVER,
    HEAVY_A,
    LIGHT_B,
    MINUTE,
    NOW,
    account,
    job,
    node,
    nodes,
    pool,
    run,
)

from .scenario import AB, AFTER_NOTICE, QUICK, Scenario, after_slice


def gap_before_a_promise(*waiting):
    """Node 0 is free, and promised to b1 together with node 1."""
    reservation = Reservation("b1", {0: 8, 1: 8}, after_slice(HOUR))
    return pool(AB, nodes(2), [run("a1", {1: 8}, slice_left=HOUR)], [job("b1", 16), *waiting], [reservation])


def with_node(snapshot, number, **changes):
    return replace(snapshot, nodes=[replace(n, **changes) if n.id == number else n for n in snapshot.nodes])


PROMISES = [
    Scenario(
        "a slice that ends in time fills the gap",
        gap_before_a_promise(job("a2", 8, slice_s=HOUR)),
        starts={"a2": {0: 8}},
    ),
    Scenario("a slice one second longer does not", gap_before_a_promise(job("a2", 8, slice_s=HOUR + 1))),
    Scenario("nor does a longer grace", gap_before_a_promise(job("a2", 8, grace_s=GRACE + 1))),
    Scenario(
        "spare work fills the gap",
        gap_before_a_promise(job("a2", 8, slice_s=DAY, funded=False)),
        starts={"a2": {0: 8}},
    ),
    Scenario(
        "a promise goes before a quick job",
        replace(gap_before_a_promise(job("b2", 1, slice_s=QUICK)), now=NOW + HOUR - MINUTE),
    ),
    Scenario(
        "when a promise is due, even a run within its share yields",
        pool(
            [account("a", 8), account("b", 1, 5)],
            nodes(1),
            [run("a1", {0: 8})],
            [job("b1", 8)],
            [Reservation("b1", {0: 8}, after_slice(0))],
        ),
        preempts={"a1": Why.PROMISE},
        promises={"b1": after_slice(0)},
    ),
    Scenario(
        "a victim with a long grace has its notice first",
        pool(
            [account("a", 8), account("b", 1, 5)],
            nodes(1),
            [run("a1", {0: 4}, grace_s=300), run("a2", {0: 4})],
            [job("b1", 8)],
            [Reservation("b1", {0: 8}, NOW + 300 + 2 * HANDOVER)],
        ),
        preempts={"a1": Why.PROMISE},
    ),
    Scenario(
        "the promise is on the nodes whose slices end first",
        pool(
            AB,
            nodes(3),
            [run(f"a{n}", {n: 8}, slice_left=hours * HOUR) for n, hours in enumerate([3, 1, 2])],
            [job("b1", 16)],
        ),
        promises={"b1": after_slice(2 * HOUR)},
    ),
    Scenario(
        "a promised job starts early when room appears elsewhere",
        replace(gap_before_a_promise(), nodes=nodes(3)),
        starts={"b1": {0: 8, 2: 8}},
    ),
    Scenario(
        "a drain voids a promise",
        with_node(gap_before_a_promise(), 0, draining=True),
        voids={"b1": Why.NODE_LOST},
        waits={"b1": Why.NO_NODES},
    ),
    Scenario(
        "outside work voids a promise",
        with_node(gap_before_a_promise(), 0, gpus=7),
        voids={"b1": Why.NODE_LOST},
    ),
    Scenario(
        "a lost node voids a promise",
        replace(gap_before_a_promise(), nodes=[node(1)]),
        voids={"b1": Why.NODE_LOST},
    ),
    Scenario(
        "leaving the queue voids a promise",
        replace(gap_before_a_promise(), waiting=[]),
        voids={"b1": Why.JOB_CHANGED},
    ),
    Scenario(
        "losing its funding voids a promise",
        replace(gap_before_a_promise(), accounts=[HEAVY_A, replace(LIGHT_B, free_balance=0)]),
        voids={"b1": Why.JOB_CHANGED},
    ),
    Scenario(
        "after an outage the job keeps its GPUs, under a new promise",
        replace(gap_before_a_promise(), now=NOW + DAY),
        preempts={"a1": Why.STANDING},
        voids={"b1": Why.OUTAGE},
        promises={"b1": AFTER_NOTICE + DAY},
    ),
]


def victim_on_node_0(kill_at, **node_fields):
    return pool(
        AB,
        [node(0, **node_fields), node(1)],
        [run("a1", {0: 4}, kill_at=kill_at), run("a2", {1: 8})],
        [job("b1", 8), job("a3", 1, funded=False)],
        [Reservation("b1", {0: 8}, kill_at + HANDOVER, earmarked=True)],
    )


def two_half_nodes(waiting, **fields):
    return pool(AB, nodes(2), [run("b1", {0: 4}, **fields), run("b2", {1: 4}, **fields)], [waiting])


NODES = [
    Scenario(
        "a draining node takes nothing new, and its open and spare runs leave",
        pool(
            AB,
            [node(0, draining=True)],
            [run("a1", {0: 2}), run("a2", {0: 2}, funded=False), run("a3", {0: 2}, slice_left=1)],
            [job("b1", 1), job("b2", 1, funded=False)],
        ),
        preempts={"a1": Why.DRAIN, "a2": Why.DRAIN},
        waits={"b1": Why.NO_NODES, "b2": Why.NO_NODES},
    ),
    Scenario(
        "an earmark outlasts a short silence",
        victim_on_node_0(NOW + 10, reachable=False),
        waits={"b1": Why.BEING_FREED},
    ),
    Scenario(
        "after the deadline the job is planned elsewhere, and the silent node is left alone",
        victim_on_node_0(NOW - MINUTE, reachable=False),
        preempts={"a2": Why.STANDING},
        voids={"b1": Why.NODE_LOST},
    ),
    Scenario("a victim that is slow to die is waited for", victim_on_node_0(NOW - MINUTE)),
    Scenario(
        "a stuck victim is not",
        victim_on_node_0(NOW - 2 * MINUTE),
        starts={"a3": {0: 1}},
        preempts={"a2": Why.STANDING},
        voids={"b1": Why.NODE_LOST},
    ),
    Scenario(
        "a gang with a rank on a silent node is not preempted",
        pool(AB, [node(0), node(1, reachable=False)], [run("a1", {0: 8, 1: 8})], [job("b1", 4)]),
    ),
    Scenario(
        "nothing is placed on a node that has fewer GPUs than its run holds",
        pool(
            AB,
            [node(0, 6, installed_gpus=8)],
            [run("b1", {0: 8})],
            [job("a1", 1), job("a2", 1, funded=False)],
        ),
    ),
    Scenario(
        "a node with a GPU missing takes only a gang's remainder",
        pool(AB, [node(0, 7, installed_gpus=8), node(1)], waiting=[job("b1", 15)]),
        starts={"b1": {1: 8, 0: 7}},
    ),
    Scenario(
        "small jobs are packed, so that whole nodes stay free",
        pool(AB, nodes(3), [run("a1", {1: 2}), run("a2", {2: 6})], [job("b1", 2), job("b2", 3)]),
        starts={"b1": {2: 2}, "b2": {1: 3}},
    ),
    Scenario(
        "a gang takes whole nodes and one for the remainder",
        pool(AB, nodes(4), [run("a1", {0: 1}), run("a2", {3: 4})], [job("b1", 20)]),
        starts={"b1": {1: 8, 2: 8, 3: 4}},
    ),
    Scenario(
        "a job is not scattered over scraps",
        two_half_nodes(job("a1", 8), slice_left=HOUR),
    ),
    Scenario(
        "an open run moves into a gap, to free a whole node",
        two_half_nodes(job("a1", 8)),
        preempts={"b1": Why.REPACK},
    ),
    Scenario("a run that cannot resume is not moved", two_half_nodes(job("a1", 8), resumable=False)),
    Scenario("nobody is moved for a spare job", two_half_nodes(job("a1", 8, funded=False))),
    Scenario(
        "nobody is moved without a gap that it may use",
        with_node(
            two_half_nodes(job("a1", 8, labels=frozenset({"ib"})), excluded_nodes=frozenset({1})),
            0,
            labels=frozenset({"ib"}),
        ),
    ),
    Scenario(
        "among nodes of different sizes a gang takes the fewest",
        pool(AB, [node(0, 2), node(1, 4), node(2, 4), node(3, 8)], waiting=[job("b1", 14)]),
        starts={"b1": {3: 8, 1: 4, 0: 2}},
    ),
    Scenario(
        "a job never spans clusters",
        pool(AB, [node(0), node(1, cluster=1)], waiting=[job("b1", 16), job("b2", 8), job("b3", 8)]),
        starts={"b2": {0: 8}, "b3": {1: 8}},
        waits={"b1": Why.NO_NODES},
    ),
    Scenario(
        "labels and exclusions are respected",
        pool(
            AB,
            [node(0), node(1, labels=frozenset({"ib"})), node(2, labels=frozenset({"ib"}))],
            waiting=[job("b1", 1, labels=frozenset({"ib"}), excluded_nodes=frozenset({1}))],
        ),
        starts={"b1": {2: 1}},
    ),
    Scenario(
        "CPUs and memory are respected",
        pool(
            AB,
            nodes(3, cpus=32, memory_mb=1000),
            [run("a1", {0: 1}, cpus_per_gpu=30), run("a2", {1: 1}, memory_mb_per_gpu=900)],
            [job("b1", 1, cpus_per_gpu=4, memory_mb_per_gpu=200)],
        ),
        starts={"b1": {2: 1}},
    ),
    Scenario(
        "the victim is the run that holds the CPUs",
        pool(
            AB,
            nodes(1, cpus=32),
            [run("a1", {0: 1}), run("a2", {0: 2}, cpus_per_gpu=16)],
            [job("b1", 1, cpus_per_gpu=4)],
        ),
        preempts={"a2": Why.SHARE},
    ),
    Scenario(
        "a gang stays within one switch group, the smallest that holds it",
        pool(AB, [node(n, switch=switch) for n, switch in enumerate("xyzyzz")], waiting=[job("b1", 16)]),
        starts={"b1": {1: 8, 3: 8}},
    ),
    Scenario(
        "a gang too large for one switch group takes the fewest",
        pool(AB, [node(n, switch=switch) for n, switch in enumerate("wxyzyz")], waiting=[job("b1", 32)]),
        starts={"b1": {2: 8, 3: 8, 4: 8, 5: 8}},
    ),
    Scenario(
        "victims are chosen within one switch group",
        pool(
            AB,
            [node(n, switch=switch) for n, switch in enumerate("xyy")],
            [run("a0", {0: 1}), run("a1", {1: 8}), run("a2", {2: 8})],
            [job("b1", 16)],
        ),
        preempts={"a1": Why.STANDING, "a2": Why.STANDING},
    ),
]


def gang_behind_a_giant(*, slice_left, standing=0.9):
    """b1 has a claim on a1 alone. c's runs are within their share, and past their slices."""
    return pool(
        [account("a", 4, standing=2), account("b", 16, standing=0.1), account("c", 16, standing)],
        nodes(4),
        [run("a1", {0: 8, 1: 8}, slice_left=slice_left), run("c1", {2: 8}), run("c2", {3: 8})],
        [job("b1", 16, queued_at=NOW)],
    )


GANGS = [
    Scenario(
        "a gang within its share that would wait for hours moves one-node runs aside",
        gang_behind_a_giant(slice_left=3 * HOUR),
        preempts={"c1": Why.OWN_SHARE, "c2": Why.OWN_SHARE},
    ),
    Scenario(
        "it waits for a slice that ends within the hour",
        gang_behind_a_giant(slice_left=30 * MINUTE),
        promises={"b1": after_slice(30 * MINUTE)},
    ),
    Scenario(
        "and never moves an account that has used less",
        gang_behind_a_giant(slice_left=3 * HOUR, standing=0),
        promises={"b1": after_slice(3 * HOUR)},
    ),
]
