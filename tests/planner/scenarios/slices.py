"""Rules 4, 5 and 7: slices, the choice of victims, and quick jobs."""

from dataclasses import replace

from scheduling.planner.decisions import Why
from scheduling.planner.snapshot import HOUR
from tests.planner.builders import (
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

from .scenario import AB, QUICK, Scenario, after_slice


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
        two_gpus_kept(ALL_BUT_TWO, [job("b1", 1, queued_at=NOW - 2 * HOUR), job("a1", 1, slice_s=QUICK)]),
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
