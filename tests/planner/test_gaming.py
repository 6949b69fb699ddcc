"""Gaming does not pay: no trick wins an account more GPU time against the same rivals."""

import os
from dataclasses import replace
from functools import cache
from random import Random

import pytest

from scheduling.planner.snapshot import DAY, HOUR, Settings
from scheduling.simulator.replay import replay
from scheduling.simulator.workload import Workload, WorkloadJob

SEEDS = int(os.environ.get("PLANNER_SEEDS", 40)) // 20
UNTIL = 6 * DAY
# A short window, so that the replay covers several of them.
SETTINGS = Settings(standing_window_s=DAY, gap_hours=1)
# Who happens to hold the GPUs when the replay stops moves a total by this part of the pool.
NOISE = 0.02


@cache
def honest_workload(seed):
    """Every account always has more work than the pool could do."""
    rng = Random(seed)
    nodes = rng.randint(2, 4)
    paths = ["lab/gamer", "lab/sibling", "other/x", "other/y", "top"][: rng.randint(3, 5)]
    parts = {path: rng.randint(1, 4) for path in paths}
    weights = {path: 8 * nodes * part / sum(parts.values()) for path, part in parts.items()}
    jobs = [
        WorkloadJob(
            name=f"{path}-{number}",
            submit_s=0 if number < 20 else rng.randrange(UNTIL // 2),
            duration_s=rng.randint(DAY, 4 * DAY),
            gpus=rng.choice([1, 2, 4, 8]),
            account=path,
            user=f"{path}-{rng.randrange(2)}",
            slice_s=rng.choice([HOUR, 2 * HOUR]),
        )
        for path in paths
        for number in range(40)
    ]
    return Workload(jobs, weights, nodes, 8, UNTIL)


def gamers_part(workload):
    runs = [run for run in replay(workload, settings=SETTINGS) if run.job.account.startswith("lab/gamer")]
    return sum(run.job.gpus * (run.end_s - run.start_s) for run in runs) / (8 * workload.nodes * UNTIL)


@cache
def honest_part(seed):
    return gamers_part(honest_workload(seed))


def is_gamers(job):
    return job.account == "lab/gamer"


def raise_every_priority(workload):
    jobs = [replace(job, priority=100 + n) if is_gamers(job) else job for n, job in enumerate(workload.jobs)]
    return replace(workload, jobs=jobs)


def split_the_project(workload):
    weights = dict(workload.weights)
    weights["lab/gamer0"] = weights["lab/gamer1"] = weights.pop("lab/gamer") / 2
    jobs = [
        replace(job, account=f"lab/gamer{n % 2}") if is_gamers(job) else job
        for n, job in enumerate(workload.jobs)
    ]
    return replace(workload, jobs=jobs, weights=weights)


def flood_the_queue(workload):
    copies = [
        replace(job, name=f"{job.name}-{n}") for job in workload.jobs if is_gamers(job) for n in range(10)
    ]
    return replace(workload, jobs=[*workload.jobs, *copies])


@pytest.mark.parametrize("trick", [raise_every_priority, split_the_project, flood_the_queue])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_trick_wins_no_gpu_time(seed, trick):
    assert gamers_part(trick(honest_workload(seed))) <= honest_part(seed) + NOISE


@pytest.mark.parametrize("limit_s", [None, 30 * DAY])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_leaving_slices_out_wins_no_gpu_time(seed, limit_s):
    workload = honest_workload(seed)
    jobs = [replace(job, saves=False, limit_s=limit_s) if is_gamers(job) else job for job in workload.jobs]
    assert gamers_part(replace(workload, jobs=jobs)) <= honest_part(seed) + NOISE
