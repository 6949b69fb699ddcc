"""What saves the planner time changes none of its decisions."""

from dataclasses import replace
from math import inf
from random import Random

import pytest

from scheduling.planner import plan
from scheduling.planner.holdings import Holdings
from scheduling.planner.ordering.turns import Turns
from scheduling.planner.placement.resources import gpus_left, needs_per_gpu
from scheduling.planner.pool_state import PoolState
from scheduling.planner.preemption.claim_index import Index
from scheduling.planner.preemption.claims import claims_on
from scheduling.planner.preemption.victims import _Search
from scheduling.planner.snapshot import HOUR
from scheduling.simulator.cluster import Cluster

from .builders import MINUTE, job, node
from .random_pools import random_job, random_world
from .test_properties import SEEDS
from .test_repairs import WorldWithWindows
from .test_upsets import change_one, upset_a_budget, upset_a_job, upset_a_node, upset_a_run
from .world import World


def park_a_run(rng, snapshot):
    return replace(snapshot, runs=change_one(rng, snapshot.runs, lambda run: replace(run, parked=True)))


def shuffle_the_runs(rng, snapshot):
    return replace(snapshot, runs=rng.sample(snapshot.runs, len(snapshot.runs)))


UPSETS = [upset_a_node, upset_a_budget, upset_a_run, upset_a_job, park_a_run, shuffle_the_runs]


def busy_snapshots(seed):
    """One pool's snapshots in order, with a queue that stays long, and now and then an upset."""
    rng = Random(seed)
    world = random_world(seed, world=WorldWithWindows if seed % 3 == 0 else World)
    projects = sorted({job.project for job in world.arrivals})
    snapshot = replace(world.cluster.snapshot(), waiting=[])
    for step in range(30):
        cluster = Cluster(snapshot)
        for number in range(2 * step, 2 * step + 2):
            cluster.submit(replace(random_job(rng, number, rng.choice(projects), 1), queued_at=cluster.now))
        snapshot = cluster.snapshot()
        if rng.random() < 0.3:
            snapshot = rng.choice(UPSETS)(rng, snapshot)
        yield snapshot

        cluster = Cluster(snapshot)
        cluster.apply(plan(snapshot))
        cluster.advance(cluster.now + rng.choice([0, 20, MINUTE, MINUTE, 10 * MINUTE, HOUR]))
        for run in list(cluster.runs.values()):
            if rng.random() < (0.6 if run.kill_at else 0.05):
                cluster.end(run.job.id, requeue=True)
        snapshot = cluster.snapshot()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_pass_decides_the_same_without_explaining(seed):
    for snapshot in busy_snapshots(seed):
        assert plan(snapshot, explain=False) == replace(plan(snapshot), waits={}, figures={})


@pytest.mark.parametrize("seed", range(SEEDS))
def test_kept_holdings_change_no_answer_even_if_time_runs_backwards_or_the_pool_is_another(seed):
    holdings, snapshots = Holdings(), list(busy_snapshots(seed))
    for snapshot in [*snapshots, *snapshots[::-3], next(busy_snapshots(seed + 1))]:
        assert plan(snapshot, holdings=holdings) == plan(snapshot)


class Forgetful(dict):
    def __contains__(self, key):
        return False


def forget(monkeypatch, owner, *caches):
    set_up = owner.__init__

    def set_up_forgetful(self, *args, **kwargs):
        set_up(self, *args, **kwargs)
        for cache in caches:
            assert getattr(self, cache) == {}
            setattr(self, cache, Forgetful())

    monkeypatch.setattr(owner, "__init__", set_up_forgetful)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_searches_that_a_pass_skips_would_change_nothing(seed, monkeypatch):
    snapshots = list(busy_snapshots(seed))
    with_shortcuts = [plan(snapshot) for snapshot in snapshots]

    monkeypatch.setattr(Index, "has_enough_nodes", lambda *_, **__: True)
    monkeypatch.setattr(Index, "_lowest_priority", lambda *_: -inf)
    monkeypatch.setattr(_Search, "_least_price", lambda self, node, gpus: self._quote(node, gpus, 1)[0])
    forget(monkeypatch, Index, "_reaches", "_rivals", "_outside")
    forget(monkeypatch, Turns, "_other_room")

    assert [plan(snapshot) for snapshot in snapshots] == with_shortcuts


@pytest.mark.parametrize("seed", range(SEEDS))
def test_claims_on_many_runs_are_the_claims_on_each(seed):
    for snapshot in busy_snapshots(seed):
        state = PoolState(snapshot)
        for asking in snapshot.waiting[:3]:
            one_by_one = {}
            for holder in state.holders.values():
                one_by_one |= claims_on(state, [holder], asking)
            assert claims_on(state, state.holders.values(), asking) == one_by_one


def test_a_job_that_names_no_cpus_or_memory_has_the_room_of_one_that_names_the_proportion():
    rng, plain = Random(0), job("a1", 1)
    for _ in range(200):
        spec = node(0, rng.randint(1, 8), cpus=rng.randrange(70), memory_mb=rng.randrange(9000))
        cpus, memory_mb = needs_per_gpu(plain, spec)
        named = replace(plain, cpus_per_gpu=cpus, memory_mb_per_gpu=memory_mb)
        loads = [(plain, rng.randint(1, 4)) for _ in range(rng.randrange(4))]
        assert gpus_left(spec, loads, plain) == gpus_left(spec, loads, named)
