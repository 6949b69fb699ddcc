"""Rules 2 and 3: who goes first, between accounts and inside a project."""

from scheduling.planner.decisions import Why
from scheduling.planner.snapshot import DAY, HOUR, Reservation
from tests.planner.builders import (
    HANDOVER,
    HEAVY_A,
    LIGHT_B,
    NOW,
    account,
    job,
    nodes,
    pool,
    run,
)

from .scenario import AB, AFTER_NOTICE, Scenario, after_slice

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
        "where a program's share must yield, its project that holds more than its own goes first",
        pool(
            [account("p", 10, 0.9), account("x", 6, 0.9, "p"), account("y", 4, 0.9, "p"), LIGHT_B],
            nodes(2),
            [run("x1", {0: 2}), run("y1", {1: 7})],
            [job("b1", 8)],
        ),
        preempts={"y1": Why.NO_OTHER_ROOM},
    ),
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
