"""What a live pool does and a replay never does. The planner must answer soundly, and never raise."""

from dataclasses import replace
from random import Random

import pytest

from scheduling.planner import plan, refusal_to_extend
from scheduling.planner.snapshot import HOUR
from scheduling.simulator.cluster import Cluster

from .builders import MINUTE
from .random_pools import random_world
from .test_properties import SEEDS
from .world import check_pass


def change_one(rng, items, change):
    chosen = rng.choice(items) if items else None
    return [change(item) if item is chosen else item for item in items]


def upset_a_node(rng, snapshot):
    def change(node):
        gpus = rng.randint(0, node.installed_gpus)
        healthy = {"reachable": True, "draining": False, "gpus": node.installed_gpus}
        return replace(
            node, **rng.choice([{"reachable": False}, {"draining": True}, {"gpus": gpus}, healthy])
        )

    if rng.random() < 0.05:
        return replace(snapshot, nodes=snapshot.nodes[1:])
    return replace(snapshot, nodes=change_one(rng, snapshot.nodes, change))


def upset_a_budget(rng, snapshot):
    def change(account):
        scaled = {"weight": account.weight * rng.choice([0, 0.01, 0.7, 3])}
        return replace(account, **rng.choice([scaled, {"free_balance": rng.randint(-HOUR, 9 * HOUR)}]))

    return replace(snapshot, accounts=change_one(rng, snapshot.accounts, change))


def upset_a_run(rng, snapshot):
    def change(run):
        cancelled = {"kill_at": run.kill_at or snapshot.now + run.job.grace_s}
        unfunded = {"funded": run.job.booking is not None}  # a booking has been paid for
        return replace(run, **rng.choice([cancelled, unfunded]))

    return replace(snapshot, runs=change_one(rng, snapshot.runs, change))


def upset_a_job(rng, snapshot):
    def change(job):
        changes = [{"slice_s": 20}, {"slice_s": 30 * HOUR}, {"funded": not job.funded}, {"priority": -5}]
        return replace(job, **rng.choice([*changes, {"gpus_per_node": 0}, {"gpus_per_node": 1}]))

    return replace(snapshot, waiting=change_one(rng, snapshot.waiting, change))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_pass_is_sound_whatever_happens_in_between(seed):
    rng = Random(seed)
    world = random_world(seed).run_for(HOUR)
    snapshot = world.cluster.snapshot()
    for _ in range(40):
        snapshot = rng.choice([upset_a_node, upset_a_budget, upset_a_run, upset_a_job])(rng, snapshot)
        decisions = plan(snapshot)
        check_pass(snapshot, decisions)
        if snapshot.runs:
            refusal_to_extend(snapshot, rng.choice(snapshot.runs).job.id, rng.choice([1, HOUR, 30 * HOUR]))

        cluster = Cluster(snapshot)
        cluster.apply(decisions)
        cluster.advance(cluster.now + rng.choice([0, 1, 20, MINUTE, 10 * MINUTE, 3 * HOUR]))
        for run in list(cluster.runs.values()):
            if rng.random() < (0.6 if run.kill_at else 0.1):
                cluster.end(run.job.id, requeue=True)
        if world.arrivals:
            cluster.submit(replace(world.arrivals.pop(), queued_at=cluster.now))
        snapshot = cluster.snapshot()
