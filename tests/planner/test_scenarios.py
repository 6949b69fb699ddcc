"""One pass each: a pool, and what the planner must make of it. Each also settles on a stopped clock."""

from copy import deepcopy
from dataclasses import dataclass, field, replace

import pytest

from scheduling.planner import largest_job, plan
from scheduling.planner.decisions import Why
from scheduling.planner.snapshot import DAY, HOUR, Reservation, Snapshot

from .builders import (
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
    preempted,
    promised,
    run,
    started,
    waits,
)
from .world import check_settles

AB = [HEAVY_A, LIGHT_B]
QUICK = 10 * MINUTE
AFTER_NOTICE = NOW + GRACE + HANDOVER


def after_slice(slice_left):
    return NOW + slice_left + GRACE + 2 * HANDOVER


@dataclass
class Scenario:
    """Starts and preemptions must match in full. Waits and promises must match where they are listed."""

    name: str
    given: Snapshot
    starts: dict = field(default_factory=dict)
    preempts: dict = field(default_factory=dict)
    waits: dict = field(default_factory=dict)
    promises: dict = field(default_factory=dict)
    voids: dict = field(default_factory=dict)


SHARE_AND_STANDING = [
    Scenario(
        "a heavy account's top priority takes nothing from a light one",
        pool(AB, nodes(1), [run("b1", {0: 8})], [job("a1", 8, priority=100)]),
        waits={"a1": Why.NO_CLAIM},
    ),
    Scenario(
        "within its share, an account takes GPUs back even from a lighter one",
        pool([account("a", 4, 0.9), LIGHT_B], nodes(1), [run("b1", {0: 8})], [job("a1", 4)]),
        preempts={"b1": Why.SHARE},
        promises={"a1": AFTER_NOTICE},
        waits={"a1": Why.BEING_FREED},
    ),
    Scenario(
        "a standing above 1 forfeits the share",
        pool([account("a", 4, 1.01), LIGHT_B], nodes(1), [run("b1", {0: 8})], [job("a1", 4)]),
    ),
    Scenario(
        "an account that is short of its weight goes before a lighter one that has its own",
        pool(AB, nodes(1), [run("b1", {0: 4})], [job("b2", 4), job("a1", 4)]),
        starts={"a1": {0: 4}},
    ),
    Scenario(
        "a heavy account is not short of a job that is larger than its weight",
        pool(AB, nodes(2), [run("b1", {0: 8})], [job("a1", 8), job("b2", 8)]),
        starts={"b2": {1: 8}},
    ),
    Scenario(
        "an account that has its weight leaves a heavy one its own",
        pool(AB, nodes(1), [run("a1", {0: 4}), run("b1", {0: 4})], [job("b2", 4)]),
        waits={"b2": Why.NO_CLAIM},
    ),
    Scenario(
        "an account that has its weight takes what a heavy one holds above its own",
        pool(
            AB,
            nodes(3, gpus=4),
            [run("a1", {0: 4}), run("a2", {1: 4}), run("b1", {2: 4})],
            [job("b2", 4), job("b3", 4)],
        ),
        preempts={"a1": Why.STANDING},
    ),
    Scenario(
        "within its share goes before lowest standing",
        pool([account("a", 8, 0.9), LIGHT_B], nodes(1), waiting=[job("b1", 8), job("a1", 8)]),
        starts={"a1": {0: 8}},
    ),
    Scenario(
        "beyond shares, lowest standing goes first",
        pool(AB, nodes(1), waiting=[job("a1", 8, queued_at=0), job("b1", 8)]),
        starts={"b1": {0: 8}},
        waits={"a1": Why.NO_CLAIM},
    ),
    Scenario(
        "a slice counts in standing from the moment that it starts",
        pool(
            [account("a", 1, 1.1), account("b", 1, 1.11)],
            nodes(2),
            waiting=[job("a1", 8), job("a2", 8), job("b1", 8)],
        ),
        starts={"a1": {0: 8}, "b1": {1: 8}},
    ),
    Scenario(
        "a lead in standing below the gap preempts nobody",
        pool([account("a", 4, 1.52), account("b", 4, 1.5)], nodes(1), [run("a1", {0: 8})], [job("b1", 8)]),
        waits={"b1": Why.NO_CLAIM},
    ),
    Scenario(
        "a lead in standing above the gap preempts",
        pool([account("a", 4, 1.6), account("b", 4, 1.5)], nodes(1), [run("a1", {0: 8})], [job("b1", 8)]),
        preempts={"a1": Why.STANDING},
    ),
    Scenario(
        "a team that saved runs a job far larger than its weight",
        pool(
            [account("a", 28, 1.1), LIGHT_B],
            nodes(4),
            [run("a1", dict.fromkeys(range(4), 8))],
            [job("b1", 32)],
        ),
        preempts={"a1": Why.STANDING},
    ),
    Scenario(
        "an account is taken down to its share and no further",
        pool(
            [account("a", 8, 0.5), account("b", 16, 0.9)],
            nodes(2),
            [run("a1", {0: 8}), run("a2", {1: 8})],
            [job("b1", 8), job("b2", 8)],
        ),
        preempts={"a1": Why.SHARE},
    ),
    Scenario(
        "a share yields to lower standing when no other room can be made",
        pool([account("a", 4, 0.9), LIGHT_B], nodes(1), [run("a1", {0: 4})], [job("b1", 8)]),
        preempts={"a1": Why.NO_OTHER_ROOM},
    ),
    Scenario(
        "a share does not yield while a slice's end will make other room",
        pool(
            [*AB, account("c", 8, 0.9)],
            nodes(2),
            [run("c1", {0: 8}), run("a1", {1: 8}, slice_left=8 * HOUR)],
            [job("b1", 8)],
        ),
        promises={"b1": after_slice(8 * HOUR)},
    ),
    Scenario(
        "a project's own GPUs are other room, so it cannot creep into a share",
        pool(
            [account("a", 8, 0.9), LIGHT_B], nodes(2), [run("a1", {0: 8}), run("b1", {1: 8})], [job("b2", 8)]
        ),
    ),
    Scenario(
        "a job that displaced a share does not yield to it by share",
        pool(
            [account("a", 4, 0.5), account("b", 4, 0.5)],
            nodes(1),
            [run("b1", {0: 8}, displaced="a")],
            [job("a1", 4)],
        ),
    ),
    Scenario(
        "a job that displaced a share yields to it on standing",
        pool(
            [account("a", 4, 0.5), account("b", 4, 0.6)],
            nodes(1),
            [run("b1", {0: 8}, displaced="a")],
            [job("a1", 4)],
        ),
        preempts={"b1": Why.STANDING},
    ),
    Scenario(
        "earmarked GPUs count as held",
        pool(
            [account("a", 8, 0.5), account("b", 8, 0.9)],
            nodes(3),
            [run("a1", {0: 8}, kill_at=NOW + 10), run("a2", {1: 8}), run("a3", {2: 8})],
            [job("b1", 8), job("b2", 8)],
            [Reservation("b1", {0: 8}, NOW + 10 + HANDOVER, earmarked=True)],
        ),
        promises={"b2": None},
    ),
    Scenario(
        "a heavy account goes before one with no weight",
        pool([HEAVY_A, account("z", 0)], nodes(1), waiting=[job("z1", 8, queued_at=0), job("a1", 8)]),
        starts={"a1": {0: 8}},
    ),
    Scenario(
        "accounts with no weight fill idle GPUs and leave each other alone",
        pool([account("y", 0), account("z", 0)], nodes(2), [run("y1", {0: 8})], [job("z1", 8), job("z2", 8)]),
        starts={"z1": {1: 8}},
    ),
]


def deep_tree(top_standing, deep_standing):
    """The project "top" beside the program "p", which has the project "deep" four levels down."""
    chain = [("p", None), ("q", "p"), ("r", "q"), ("deep", "r")]
    return [account("top", 4, top_standing), *(account(name, 4, deep_standing, up) for name, up in chain)]


TREE = [
    Scenario(
        "a top-level project preempts one four levels down",
        pool(deep_tree(0.1, 2), nodes(1), [run("deep1", {0: 8})], [job("top1", 8)]),
        preempts={"deep1": Why.STANDING},
    ),
    Scenario(
        "a project four levels down preempts a top-level one",
        pool(deep_tree(2, 0.1), nodes(1), [run("top1", {0: 8})], [job("deep1", 4)]),
        preempts={"top1": Why.SHARE},
    ),
    Scenario(
        "a light project in a heavy program takes from its sibling, not from another program",
        pool(
            [account("p", 8, 2), account("a", 4, 3.9, "p"), account("b", 4, 0.1, "p"), account("c", 4, 1.5)],
            nodes(2),
            [run("c1", {0: 8}), run("a1", {1: 8})],
            [job("b1", 4)],
        ),
        preempts={"a1": Why.SHARE},
    ),
    Scenario(
        "a heavy project in a light program goes before a light project in a heavy one",
        pool(
            [account("p", 4, 1.1), account("a", 1, 4, "p"), account("q", 4, 2), account("b", 1, 0, "q")],
            nodes(1),
            waiting=[job("b1", 8, queued_at=0), job("a1", 8)],
        ),
        starts={"a1": {0: 8}},
    ),
]


def team(ann_hours, bob_hours):
    return [account("a", 8, 0.5, used_by_member={"ann": ann_hours * HOUR, "bob": bob_hours * HOUR})]


INSIDE_A_PROJECT = [
    Scenario(
        "a project's own spare and leaving runs make room for its funded job",
        pool(
            AB,
            nodes(1),
            [run("a1", {0: 4}, funded=False), run("a2", {0: 4}, kill_at=NOW + 10)],
            [job("a3", 8)],
        ),
        preempts={"a1": Why.WAS_SPARE},
    ),
    Scenario(
        "higher priority goes first",
        pool(team(0, 99), nodes(1), waiting=[job("a1", 8, user="ann"), job("a2", 8, user="bob", priority=1)]),
        starts={"a2": {0: 8}},
    ),
    Scenario(
        "at equal priority the member who has used least goes first",
        pool(team(2, 1), nodes(1), waiting=[job("a1", 8, user="ann", queued_at=0), job("a2", 8, user="bob")]),
        starts={"a2": {0: 8}},
    ),
    Scenario(
        "a preempted job keeps its place",
        pool(team(0, 0), nodes(1), waiting=[job("a1", 8), job("a2", 8, queued_at=0, requeued_at=NOW)]),
        starts={"a2": {0: 8}},
    ),
    Scenario(
        "an open run yields to higher priority",
        pool(team(0, 0), nodes(1), [run("a1", {0: 8})], [job("a2", 8, priority=1), job("a3", 8)]),
        preempts={"a1": Why.PRIORITY},
        waits={"a3": Why.BEHIND_IN_PROJECT},
    ),
    Scenario(
        "an open run yields to a member whose use is lower by the gap",
        pool(team(200, 0), nodes(1), [run("a1", {0: 8}, user="ann")], [job("a2", 8, user="bob")]),
        preempts={"a1": Why.MEMBER_USE},
    ),
    Scenario(
        "a smaller difference in use preempts nobody",
        pool(team(30, 0), nodes(1), [run("a1", {0: 8}, user="ann")], [job("a2", 8, user="bob")]),
    ),
    Scenario(
        "a small run yields to the larger job that it overtook, once that has waited for the gap",
        pool(
            team(0, 0),
            nodes(1),
            [run("a2", {0: 1}, queued_at=NOW - HOUR)],
            [job("a1", 8, queued_at=NOW - DAY)],
        ),
        preempts={"a2": Why.OVERTOOK},
    ),
    Scenario(
        "low use does not beat higher priority",
        pool(team(200, 0), nodes(1), [run("a1", {0: 8}, user="ann", priority=1)], [job("a2", 8, user="bob")]),
    ),
]


def behind_a_new_run(gpus=8, age=MINUTE, **fields):
    runs = [run("a1", {0: 8}), run("a2", {1: 8}, slice_left=HOUR, age=age)]
    return pool(AB, nodes(2), runs, [job("b1", gpus, **fields)])


SLICES_AND_VICTIMS = [
    Scenario(
        "a slice holds even when the budget is cut to nothing",
        pool(
            [account("a", 0, free_balance=-5), LIGHT_B],
            nodes(1),
            [run("a1", {0: 8}, slice_left=1)],
            [job("b1", 4)],
        ),
        promises={"b1": after_slice(1)},
    ),
    Scenario(
        "nobody is preempted for a gang that a slice still blocks",
        pool(AB, nodes(2), [run("a1", {0: 8}), run("a2", {1: 8}, slice_left=3 * HOUR)], [job("b1", 16)]),
        waits={"b1": Why.PROMISED},
        promises={"b1": after_slice(3 * HOUR)},
    ),
    Scenario(
        "free GPUs are used before anybody is preempted",
        pool(AB, nodes(2), [run("a1", {0: 8})], [job("b1", 4)]),
        starts={"b1": {1: 4}},
    ),
    Scenario(
        "GPUs that are coming free are used before anybody is preempted",
        pool(AB, nodes(2), [run("a1", {0: 8}), run("a2", {1: 8}, kill_at=NOW + 200)], [job("b1", 8)]),
        waits={"b1": Why.BEING_FREED},
        promises={"b1": NOW + 200 + HANDOVER},
    ),
    Scenario(
        "the smallest victim that makes room is chosen",
        pool(AB, nodes(2), [run("a1", {0: 8}), run("a2", {1: 6}), run("a3", {1: 2})], [job("b1", 2)]),
        preempts={"a3": Why.SHARE},
    ),
    Scenario(
        "a gang is not broken up for one node",
        pool(AB, nodes(3), [run("a1", {0: 8, 1: 8}), run("a2", {2: 8})], [job("b1", 8)]),
        preempts={"a2": Why.STANDING},
    ),
    Scenario(
        "a victim that a later one makes needless is put back",
        pool(AB, nodes(3), [run("a1", {0: 1}), run("a2", {1: 8, 2: 8})], [job("b1", 16)]),
        preempts={"a2": Why.STANDING},
    ),
    Scenario(
        "a victim is reprieved if the next job's victim frees enough for both",
        pool(AB, nodes(1), [run("a1", {0: 1}), run("a2", {0: 7})], [job("b1", 1), job("b2", 3)]),
        preempts={"a2": Why.SHARE},
    ),
    Scenario(
        "a run that cannot resume is a dearer victim",
        pool(AB, nodes(2), [run("a1", {0: 5}, resumable=False), run("a2", {1: 8})], [job("b1", 4)]),
        preempts={"a2": Why.SHARE},
    ),
    Scenario(
        "between equal victims, the heavier account yields",
        pool([*AB, account("c", 4, 3)], nodes(2), [run("a1", {0: 8}), run("c1", {1: 8})], [job("b1", 8)]),
        preempts={"c1": Why.STANDING},
    ),
    Scenario(
        "a spare run yields before a funded one",
        pool(AB, nodes(2), [run("a1", {0: 8}), run("a2", {1: 8}, funded=False)], [job("b1", 8)]),
        preempts={"a2": Why.WAS_SPARE},
    ),
    Scenario(
        "a spare run yields to any funded job",
        pool(AB, nodes(1), [run("b1", {0: 8}, funded=False)], [job("a1", 8)]),
        preempts={"b1": Why.WAS_SPARE},
    ),
    Scenario(
        "while new runs come and go, a job waits a little before it preempts",
        behind_a_new_run(queued_at=NOW - 219),
        waits={"b1": Why.PATIENCE},
    ),
    Scenario("then it preempts", behind_a_new_run(queued_at=NOW - 220), preempts={"a1": Why.STANDING}),
    Scenario(
        "within its share it waits a quarter as long",
        behind_a_new_run(gpus=4, queued_at=NOW - 55),
        preempts={"a1": Why.SHARE},
    ),
    Scenario(
        "with no new run to wait for, it preempts at once",
        behind_a_new_run(age=HOUR, queued_at=NOW),
        preempts={"a1": Why.STANDING},
    ),
    Scenario(
        "new runs on nodes that it cannot use are not waited for",
        behind_a_new_run(queued_at=NOW, excluded_nodes=frozenset({1})),
        preempts={"a1": Why.STANDING},
    ),
    Scenario(
        "a spare job preempts nobody",
        pool(AB, nodes(1), [run("a1", {0: 8}, funded=False)], [job("b1", 1, funded=False)]),
        waits={"b1": Why.NO_SPARE_GPUS},
    ),
    Scenario(
        "a job out of budget preempts nobody",
        pool([HEAVY_A, replace(LIGHT_B, free_balance=0)], nodes(1), [run("a1", {0: 8})], [job("b1", 1)]),
        waits={"b1": Why.NO_SPARE_GPUS},
    ),
    Scenario(
        "a funded job goes before a spare one",
        pool(AB, nodes(1), waiting=[job("b1", 8, funded=False, queued_at=0), job("a1", 8)]),
        starts={"a1": {0: 8}},
    ),
]


def two_gpus_kept(runs, waiting):
    return pool(AB, nodes(2), runs, waiting, quick_reserve_percent=15)


ALL_BUT_TWO = [run("a8", {0: 8}, slice_left=HOUR), run("a9", {1: 6}, slice_left=HOUR)]

QUICK_JOBS = [
    Scenario(
        "a quick job takes the kept GPUs, and others do not",
        two_gpus_kept(ALL_BUT_TWO, [job("b1", 1, queued_at=0), job("a1", 1, slice_s=QUICK)]),
        starts={"a1": {1: 1}},
    ),
    Scenario(
        "spare jobs leave the kept GPUs free",
        two_gpus_kept(ALL_BUT_TWO, [job("b1", 1, funded=False)]),
    ),
    Scenario(
        "a person has one quick job at a time",
        two_gpus_kept(ALL_BUT_TWO, [job("a1", 1, slice_s=QUICK), job("a2", 1, slice_s=QUICK)]),
        starts={"a1": {1: 1}},
    ),
    Scenario(
        "a running quick job is that one",
        two_gpus_kept(
            [ALL_BUT_TWO[0], run("a2", {1: 6}, slice_left=1, quick=True)], [job("a1", 1, slice_s=QUICK)]
        ),
    ),
    Scenario(
        "quick status ends with the slice",
        two_gpus_kept([ALL_BUT_TWO[0], run("a2", {1: 6}, quick=True)], [job("a1", 1, slice_s=QUICK)]),
        starts={"a1": {1: 1}},
    ),
    Scenario(
        "a job that comes back for a second slice is not quick",
        two_gpus_kept(ALL_BUT_TWO, [job("a1", 1, slice_s=QUICK, requeued_at=NOW)]),
    ),
    Scenario(
        "beyond its share, a quick job jumps the queue only onto kept GPUs",
        pool(AB, nodes(1), [run("a9", {0: 7}, slice_left=HOUR)], [job("a1", 1, slice_s=QUICK), job("b1", 1)]),
        starts={"b1": {0: 1}},
    ),
    Scenario(
        "within its share, a quick job outranks any open run",
        pool([account("a", 8, 0.1), LIGHT_B], nodes(1), [run("a1", {0: 8})], [job("b1", 1, slice_s=QUICK)]),
        preempts={"a1": Why.QUICK},
    ),
    Scenario(
        "a job as large as the pool takes the kept GPUs too",
        two_gpus_kept([], [job("b1", 16)]),
        starts={"b1": {0: 8, 1: 8}},
    ),
    Scenario(
        "a small pool keeps no GPUs free",
        pool(AB, nodes(1), waiting=[job(f"b{n}", 1) for n in range(8)]),
        starts={f"b{n}": {0: 1} for n in range(8)},
    ),
    Scenario(
        "kept GPUs do not shut a job out of the only node that suits it",
        pool(
            AB,
            [node(0, labels=frozenset({"big"})), node(1)],
            waiting=[job("b1", 7, labels=frozenset({"big"}))],
            quick_reserve_percent=15,
        ),
        starts={"b1": {0: 7}},
    ),
]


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

LONG_SLICES = [
    Scenario(
        "long slices take no more GPUs than the project's weight",
        pool(AB, nodes(4), waiting=[job("b1", 4, slice_s=DAY), job("b2", 1, slice_s=DAY), job("b3", 1)]),
        starts={"b1": {0: 4}, "b3": {0: 1}},
        waits={"b2": Why.LONG_SLICE_CAP},
    ),
    Scenario(
        "long slices take a capped part of the pool",
        pool(AB, nodes(2), [run("a1", {0: 4}, slice_s=DAY, slice_left=1)], [job("b1", 1, slice_s=DAY)]),
        waits={"b1": Why.LONG_SLICE_CAP},
    ),
    Scenario(
        "a long slice that is over no longer counts",
        pool(AB, nodes(2), [run("a1", {0: 4}, slice_s=DAY)], [job("b1", 1, slice_s=DAY)]),
        starts={"b1": {0: 1}},
    ),
]

SCENARIOS = [
    *SHARE_AND_STANDING,
    *TREE,
    *INSIDE_A_PROJECT,
    *SLICES_AND_VICTIMS,
    *QUICK_JOBS,
    *PROMISES,
    *NODES,
    *GPUS_PER_NODE,
    *PROPORTIONS,
    *LONG_SLICES,
]
every_scenario = pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)


@every_scenario
def test_outcome(scenario):
    decisions = plan(scenario.given)

    assert started(decisions) == scenario.starts
    assert preempted(decisions) == scenario.preempts
    assert {name: reason.why for name, reason in decisions.voided.items()} == scenario.voids
    assert {name: waits(decisions).get(name) for name in scenario.waits} == scenario.waits
    assert {name: promised(decisions).get(name) for name in scenario.promises} == scenario.promises


@every_scenario
def test_case_3_it_settles_with_the_clock_stopped(scenario):
    check_settles(scenario.given)


def named(name):
    [scenario] = [scenario for scenario in SCENARIOS if scenario.name == name]
    return scenario.given


def test_case_2_top_priority_gives_a_heavy_account_no_claim():
    decisions = plan(named("a heavy account's top priority takes nothing from a light one"))

    reason = decisions.waits["a1"]
    assert not decisions.preemptions
    assert (reason.why, reason.other_job) == (Why.NO_CLAIM, "b1")
    assert reason.own.standing > reason.other.standing


def test_case_4_a_gang_that_a_slice_blocks_preempts_nobody_and_is_told_of_that_slice():
    decisions = plan(named("nobody is preempted for a gang that a slice still blocks"))

    reason = decisions.waits["b1"]
    assert not decisions.preemptions
    assert (reason.other_job, reason.slice_ends_at) == ("a2", NOW + 3 * HOUR)


def test_case_6_a_job_as_large_as_the_pool_starts_and_is_the_largest_that_fits():
    given = named("a job as large as the pool takes the kept GPUs too")

    assert started(plan(given)) == {"b1": {0: 8, 1: 8}}
    assert largest_job(given.nodes, job("b2", 17)) == 16


def test_case_10_accounts_with_no_weight_go_last_and_leave_each_other_alone():
    beside_a_heavy_one = plan(named("a heavy account goes before one with no weight"))
    alone = plan(named("accounts with no weight fill idle GPUs and leave each other alone"))

    assert list(started(beside_a_heavy_one)) == ["a1"]
    assert (list(started(alone)), alone.preemptions) == (["z1"], [])


@every_scenario
def test_planning_is_a_pure_function(scenario):
    before = deepcopy(scenario.given)

    assert plan(scenario.given) == plan(before)
    assert scenario.given == before
