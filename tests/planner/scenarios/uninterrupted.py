"""Jobs that are protected to their time limit, and runs that have saved nothing."""

from scheduling.planner.decisions import Why
from scheduling.planner.snapshot import DAY, HOUR
from tests.planner.builders import MINUTE, account, job, nodes, pool, run

from .scenario import AB, QUICK, Scenario, after_slice

BUSY = [account("a", 8, standing=1), account("b", 8, standing=1)]
CAPPED = Why.PROTECTION_CAP


def whole(name, gpus, limit_s=3 * DAY, **fields):
    return job(name, gpus, slice_s=limit_s, covered_s=HOUR, **fields)


def protected(name, placement, left_s=2 * DAY):
    return run(name, placement, slice_s=3 * DAY, covered_s=HOUR, slice_left=left_s)


UNINTERRUPTED = [
    Scenario(
        "an uninterrupted run gets no notice, and its limit is what a rival is promised",
        pool(AB, nodes(1), [protected("a1", {0: 8})], [job("b1", 4)]),
        promises={"b1": after_slice(2 * DAY)},
    ),
    Scenario(
        "a project may protect its weight, and only a sliced job gets the idle GPUs beyond it",
        pool(BUSY, nodes(2), waiting=[whole("a1", 8), whole("a2", 2), job("a3", 4)]),
        starts={"a1": {0: 8}, "a3": {1: 4}},
        waits={"a2": CAPPED},
    ),
    Scenario(
        "a limit no longer than the longest slice is not capped",
        pool(BUSY, nodes(2), [protected("a1", {0: 8})], [whole("a2", 8, limit_s=8 * HOUR)]),
        starts={"a2": {1: 8}},
    ),
    Scenario(
        "protection that is over no longer counts",
        pool(BUSY, nodes(2), [protected("a1", {0: 8}, left_s=0)], [whole("a2", 8)]),
        starts={"a2": {1: 8}},
    ),
    Scenario(
        "beyond its weight a project may protect most of what an absent team leaves, and not all",
        pool(
            [account("a", 8, standing=1), account("b", 8)],
            nodes(2),
            [protected("a1", {0: 8})],
            [whole("a2", 4), whole("a3", 4)],
        ),
        starts={"a2": {1: 4}},
        waits={"a3": CAPPED},
    ),
    Scenario(
        "a team that has work waiting keeps all of its weight free of others' protection",
        pool(
            [account("a", 8, standing=1), account("b", 8)],
            nodes(2),
            [protected("a1", {0: 8})],
            [whole("a2", 4), job("b1", 8, labels=frozenset({"away"}))],
        ),
        waits={"a2": CAPPED},
    ),
    Scenario(
        "weight that its own program has not granted on is a project's to protect",
        pool(
            [account("p", 8, 1), account("a", 2, 1, parent="p"), account("b", 8, standing=1)],
            nodes(2),
            waiting=[whole("a1", 8), whole("a2", 1)],
        ),
        starts={"a1": {0: 8}},
        waits={"a2": CAPPED},
    ),
    Scenario(
        "a team that saved may protect a job larger than its weight",
        pool([account("a", 8), account("b", 8, standing=1)], nodes(2), waiting=[whole("a1", 16)]),
        starts={"a1": {0: 8, 1: 8}},
    ),
    Scenario(
        "but not for longer than its savings cover",
        pool([account("a", 8), account("b", 8, standing=1)], nodes(2), waiting=[whole("a1", 16, 30 * DAY)]),
        waits={"a1": CAPPED},
    ),
    Scenario(
        "the budget need not cover the whole limit",
        pool([account("a", 8, free_balance=8 * (HOUR + MINUTE))], nodes(1), waiting=[whole("a1", 8)]),
        starts={"a1": {0: 8}},
    ),
    Scenario(
        "a short limit fills the gap before a promise, and a long one does not",
        pool(
            [*BUSY, account("c", 8)],
            nodes(1),
            [run("a1", {0: 4}, slice_left=3 * HOUR)],
            [job("c1", 8), whole("b1", 2), whole("b2", 2, limit_s=2 * HOUR)],
        ),
        starts={"b2": {0: 2}},
        promises={"c1": after_slice(3 * HOUR)},
    ),
    Scenario(
        "a short limit makes a quick job",
        pool(AB, nodes(1), [run("a1", {0: 6}, slice_left=HOUR)], [job("b1", 2), whole("b2", 2, QUICK)]),
        starts={"b2": {0: 2}},
    ),
    Scenario(
        "a small protected run joins those that stay as long, and leaves the other node free to be emptied",
        pool(BUSY, nodes(2), [run("b1", {0: 6}), protected("a1", {1: 1})], [whole("a2", 1, limit_s=DAY)]),
        starts={"a2": {1: 1}},
    ),
]

UNSAVED = [
    Scenario(
        "a run that has saved nothing yields after a far larger one that has",
        pool(
            AB,
            nodes(2),
            [run("a1", {0: 1}, saves=False, age=6 * MINUTE), run("a2", {0: 7, 1: 8})],
            [job("b1", 1)],
        ),
        preempts={"a2": Why.SHARE},
    ),
    Scenario(
        "of two that have saved nothing, the one with less to lose yields",
        pool(
            AB,
            nodes(1),
            [run("a1", {0: 4}, saves=False, age=DAY), run("a2", {0: 4}, saves=False, age=2 * HOUR)],
            [job("b1", 4)],
        ),
        preempts={"a2": Why.SHARE},
    ),
    Scenario(
        "a run that has saved nothing is not moved for the pool's convenience",
        pool(
            BUSY,
            nodes(2),
            [run("a1", {0: 2}, saves=False), run("a2", {1: 2}, saves=False)],
            [job("a3", 8, queued_at=0)],
            gap_hours=10_000,
        ),
    ),
]
