"""Times one planning pass on made-up pools: python -m benchmarks.planner_speed

Every GPU is held, and each pool is timed in two states. When it is "contested", standings differ widely and
many jobs have a claim. When it is "calm", past use is level and few jobs have one, so most are refused.
"""

import argparse
import time
import tracemalloc
from dataclasses import dataclass, replace
from random import Random
from statistics import median

from scheduling.planner import plan
from scheduling.planner.snapshot import DAY, HOUR, Account, Job, Node, Run, Settings, Snapshot

NOW = 30 * DAY
NODE_GPUS = 8
NODES_PER_SWITCH = 32
PROJECTS_PER_PROGRAM = 10
MEMBERS = 5
SIZES = [1, 1, 1, 1, 2, 2, 4, 8, 8, 16, 32]
SLICES = [900, HOUR, 2 * HOUR, 4 * HOUR, 8 * HOUR]


@dataclass(frozen=True)
class Case:
    gpus: int
    waiting: int
    projects: int
    # Whether the first job in line is a gang of half the pool.
    has_gang: bool = False


CASES = [Case(1024, 2000, 60), Case(1640, 2000, 100, has_gang=True), Case(16384, 20000, 1000, has_gang=True)]


def make_snapshot(case: Case, *, contested: bool) -> Snapshot:
    rng = Random(0)
    nodes = [
        Node(number, 0, NODE_GPUS, NODE_GPUS, switch=f"s{number // NODES_PER_SWITCH}")
        for number in range(case.gpus // NODE_GPUS)
    ]
    accounts = make_accounts(rng, case, contested)
    runs = fill(rng, case, len(nodes))
    waiting = [make_job(rng, case, len(runs) + index, rng.choice(SIZES)) for index in range(case.waiting)]
    if not contested:
        runs = [replace(run, job=replace(run.job, funded=True, priority=1), funded=True) for run in runs]
        waiting = [replace(job, priority=0) for job in waiting]
    if case.has_gang:
        absent = Account(len(accounts), None, weight=case.gpus / 2)
        accounts.append(absent)
        # Quick jobs would go ahead of the gang, and could put its search off to the next pass.
        waiting = [replace(job, requeued_at=job.queued_at) for job in waiting]
        waiting[0] = replace(waiting[0], project=absent.id, gpus=case.gpus // 2, funded=True)
    return Snapshot(NOW, Settings(), accounts, nodes, runs, waiting)


def make_accounts(rng: Random, case: Case, contested: bool) -> list[Account]:
    weight = case.gpus / (2 if case.has_gang else 1) / case.projects
    entitled = weight * Settings().standing_window_s
    low, high = (0, 2.3) if contested else (1.5, 1.5)
    projects = []
    for number in range(case.projects):
        use = {number * MEMBERS + m: int(rng.uniform(low, high) * entitled / MEMBERS) for m in range(MEMBERS)}
        program = case.projects + number // PROJECTS_PER_PROGRAM
        projects.append(Account(number, program, weight, sum(use.values()), entitled, used_by_member=use))

    programs: list[Account] = []
    for first in range(0, case.projects, PROJECTS_PER_PROGRAM):
        children = projects[first : first + PROJECTS_PER_PROGRAM]
        used = sum(child.used for child in children)
        programs.append(Account(case.projects + len(programs), None, weight * len(children), used))
    return projects + programs


def make_job(rng: Random, case: Case, number: int, gpus: int) -> Job:
    project = rng.randrange(case.projects)
    return Job(
        id=number,
        project=project,
        user=project * MEMBERS + rng.randrange(MEMBERS),
        gpus=gpus,
        slice_s=rng.choice(SLICES),
        grace_s=60,
        queued_at=NOW - rng.randrange(DAY),
        funded=rng.random() < 0.9,
        priority=int(rng.random() < 0.1),
    )


def fill(rng: Random, case: Case, nodes: int) -> list[Run]:
    """Runs on every GPU. Three in four are past their slice."""
    placements: list[dict[int, int]] = []
    node = 0
    while node < nodes:
        gpus = min(rng.choice(SIZES), (nodes - node) * NODE_GPUS)
        if gpus < NODE_GPUS:
            placements += [{node: gpus} for _ in range(NODE_GPUS // gpus)]
        else:
            placements.append(dict.fromkeys(range(node, node + gpus // NODE_GPUS), NODE_GPUS))
        node += len(placements[-1])

    runs = []
    for number, placement in enumerate(placements):
        job = make_job(rng, case, number, sum(placement.values()))
        started_at = NOW - rng.randrange(4 * job.slice_s)
        runs.append(Run(job, placement, started_at, started_at + job.slice_s * job.funded, job.funded))
    return runs


def finds_room_for_gang(snapshot: Snapshot) -> bool:
    return any(reservation.job == snapshot.waiting[0].id for reservation in plan(snapshot).reservations)


def cpu_ms(snapshot: Snapshot, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        before = time.process_time()
        plan(snapshot)
        times.append(time.process_time() - before)
    return 1000 * median(times)


def peak_mb(case: Case) -> float:
    """The memory for the snapshot and one pass over it."""
    tracemalloc.start()
    plan(make_snapshot(case, contested=True))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7, help="passes to take the median of")
    repeats = parser.parse_args().repeats

    print("  GPUs  waiting  projects   gang  contested ms  calm ms   MB")
    for case in CASES:
        contested, calm = (make_snapshot(case, contested=state) for state in (True, False))
        gang = case.gpus // 2 if case.has_gang else 0
        if gang and not all(finds_room_for_gang(snapshot) for snapshot in (contested, calm)):
            raise SystemExit("The gang was given no GPUs, so the pass did not do the work to be timed.")
        print(
            f"{case.gpus:6} {case.waiting:8} {case.projects:9} {gang or '-':>6}"
            f" {cpu_ms(contested, repeats):13.1f} {cpu_ms(calm, repeats):8.1f} {peak_mb(case):4.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
