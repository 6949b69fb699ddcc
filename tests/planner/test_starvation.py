"""No job within its own project's share starves, whatever the tree and whatever the others hold."""

import os
from dataclasses import replace
from random import Random

import pytest

from scheduling.planner import largest_job
from scheduling.planner.decisions import Why
from scheduling.planner.snapshot import HOUR

from .builders import GRACE, MINUTE, NOW, account, job, nodes, pool, run
from .random_pools import random_job, random_nodes, random_tree
from .world import World

SEEDS = int(os.environ.get("PLANNER_SEEDS", 40))
LONGEST_SLICE = 2 * HOUR
GAP = HOUR


def test_a_greedy_sibling_does_not_keep_a_project_from_its_weight():
    tree = [
        account("p", 9),
        account("big", 8, parent="p"),
        account("greedy", 1, parent="p"),
        account("other", 7),
    ]
    runs = [run(f"greedy{n}", {n % 2: 1}) for n in range(9)] + [
        run(f"other{n}", {1 - n % 2: 1}) for n in range(7)
    ]
    world = World(pool(tree, nodes(2), runs, [job("big1", 8, queued_at=NOW)])).run_for(10 * MINUTE)

    assert world.started_at("big1") == [NOW + GRACE]
    assert Why.OWN_SHARE in {notice.reason.why for _, notice in world.preemptions}
    held = [run.job.project for run in world.cluster.runs.values()]
    assert (held.count("other"), held.count("greedy")) == (7, 1)


def test_three_shares_that_do_not_fit_together_take_long_turns():
    tree = [account(name, 16 / 3) for name in "abc"]
    waiting = [job(f"{name}1", 5, slice_s=5 * MINUTE, queued_at=NOW) for name in "abc"]
    world = World(pool(tree, nodes(2), waiting=waiting)).run_for(48 * HOUR)

    assert len(world.preemptions) <= 48 / 5 + 1
    assert min(world.gpu_seconds.values()) > 0.4 * max(world.gpu_seconds.values())


def crowded_pool(rng):
    """Every other project has endless work, and more keeps coming. Returns None if no project has a GPU."""
    its_nodes = [replace(node, draining=False) for node in random_nodes(rng)]
    accounts = [replace(a, free_balance=None) for a in random_tree(rng, sum(node.gpus for node in its_nodes))]
    projects = [a for a in accounts if a.id not in {each.parent for each in accounts}]
    patient = max(rng.sample(projects, 2), key=lambda project: project.weight)
    others = [project.id for project in projects if project is not patient]
    crowd = [random_job(rng, number, rng.choice(others), 8 * HOUR) for number in range(1, 60)]
    crowd = [replace(each, queued_at=NOW) if each.id < 30 else each for each in crowd]
    asked = replace(random_job(rng, 0, patient.id, 1), queued_at=NOW + HOUR, funded=True, gpus_per_node=0)
    whole_nodes = [node for node in its_nodes if node.gpus == node.installed_gpus]
    if not (gpus := min(int(patient.weight), largest_job(whole_nodes, asked))):
        return None
    accounts = [replace(a, used=0, used_by_member={}) if a is patient else a for a in accounts]
    first = pool(accounts, its_nodes, gap_hours=GAP / HOUR)
    return World(first, arrivals=[*crowd, replace(asked, gpus=rng.choice([gpus, rng.randint(1, gpus)]))])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_job_within_its_own_projects_share_starves(seed):
    rng = Random(seed)
    world = next(filter(None, (crowded_pool(rng) for _ in range(100))))

    # Once overdue, it may have to see out a promise to another job, and then that job's slice.
    world.run_for(HOUR + GAP + 2 * (LONGEST_SLICE + 10 * MINUTE))

    assert world.started_at(0)
