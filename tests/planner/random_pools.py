"""Seeded random trees, nodes and jobs."""

from dataclasses import replace
from random import Random

from scheduling.planner.snapshot import HOUR, Job

from .builders import MINUTE, NOW, account, node, pool
from .world import World


def random_tree(rng, weight, parent=None, depth=0):
    accounts = []
    parts = [rng.choice([0, 1, 2, 3, 5]) for _ in range(rng.randint(1 if parent else 2, 3))]
    for index, part in enumerate(parts):
        name = f"{parent or ''}{'abc'[index]}"
        own_weight = weight * part / max(sum(parts), 1)
        if depth < 3 and rng.random() < 0.3:
            below = random_tree(rng, own_weight, name, depth + 1)
            used = sum(child.used for child in below if child.parent == name)
            accounts += [replace(account(name, own_weight, parent=parent), used=used), *below]
        else:
            balance = rng.choice([None, None, None, rng.randint(0, 30 * HOUR)])
            project = account(name, own_weight, rng.uniform(0, 1.6), parent, free_balance=balance)
            accounts.append(replace(project, used_by_member={f"{name}-0": project.used}))
    return accounts


def random_nodes(rng):
    is_mixed = rng.random() < 0.5
    made = []
    for number in range(rng.randint(1, 7)):
        size = rng.choice([2, 4, 8, 8]) if is_mixed else 8
        made.append(
            node(
                number,
                size - (is_mixed and rng.random() < 0.1),
                installed_gpus=size,
                cluster=int(is_mixed and rng.random() < 0.25),
                cpus=8 * size,
                memory_mb=1000 * size,
                labels=frozenset({"ib"} if rng.random() < 0.6 else ()),
                switch=rng.choice("xy") if is_mixed else "",
                draining=rng.random() < 0.05,
            )
        )
    return made


def random_job(rng, number, project, within_s):
    is_fussy = rng.random() < 0.3
    gpus = rng.choice([1, 1, 1, 2, 2, 3, 4, 4, 8, 8, 12, 16, 24])
    parts = [part for part in (1, 2, 3, 4, 8) if gpus % part == 0 and gpus <= 4 * part]
    return Job(
        id=number,
        project=project,
        user=f"{project}-{rng.randrange(3)}",
        gpus=gpus,
        gpus_per_node=rng.choice(parts) if rng.random() < 0.3 else 0,
        slice_s=rng.choice([5 * MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, 2 * HOUR]),
        grace_s=rng.choice([0, 10, 60, 60, 300]),
        queued_at=NOW + rng.randrange(within_s),
        funded=rng.random() < 0.85,
        priority=rng.choice([0, 0, 0, 1, 2]),
        resumable=rng.random() < 0.9,
        cpus_per_gpu=rng.choice([0, 4, 8, 16, 40]) if is_fussy else 0,
        memory_mb_per_gpu=rng.choice([0, 500, 2000]) if is_fussy else 0,
        labels=frozenset({"ib"} if is_fussy and rng.random() < 0.3 else ()),
        excluded_nodes=frozenset(rng.sample(range(7), rng.choice([1, 1, 4])) if is_fussy else ()),
    )


def _perhaps_unprepared(rng, job):
    if rng.random() < 0.2:
        job = replace(job, slice_s=rng.choice([10 * MINUTE, 3 * HOUR, 10 * HOUR]), covered_s=5 * MINUTE)
    return replace(job, saves=rng.random() < 0.7)


def random_world(seed, *, late=False, world=World, **settings):
    rng = Random(seed)
    nodes = random_nodes(rng)
    accounts = random_tree(rng, sum(node.gpus for node in nodes))
    parents = {account.parent for account in accounts}
    projects = [account.id for account in accounts if account.id not in parents]
    jobs = [random_job(rng, number, rng.choice(projects), 2 * HOUR) for number in range(rng.randint(15, 45))]
    # With chances of its own, so that a seed's pool stays as it is.
    jobs = [_perhaps_unprepared(Random(f"{seed}-{job.id}"), job) for job in jobs]
    first = pool(
        accounts,
        nodes,
        quick_reserve_percent=rng.choice([0, 10]),
        gap_hours=rng.choice([0.5, 5]),
        max_slice_s=rng.choice([HOUR, 8 * HOUR]),
    )
    first = replace(first, settings=replace(first.settings, **settings))
    handover_s = first.settings.handover_s
    return world(
        first,
        arrivals=jobs,
        takes={job.id: rng.choice([MINUTE, HOUR, 9 * HOUR]) + rng.randrange(HOUR) // 10 for job in jobs},
        exits_after={job.id: rng.choice([1, 30, 300]) for job in jobs},
        lateness=(lambda: rng.choice([handover_s, handover_s, rng.randint(1, handover_s)])) if late else None,
    )
