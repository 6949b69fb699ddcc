"""What must hold on any pool. `World` asserts it after every pass.

PLANNER_SEEDS=3000 pytest tests/planner/test_properties.py runs a long search.
"""

import os
from dataclasses import replace
from random import Random

import pytest

from scheduling.planner import plan
from scheduling.planner.snapshot import HOUR

from .random_pools import random_world
from .world import World, check_settles, fits

SEEDS = int(os.environ.get("PLANNER_SEEDS", 16))
every_seed = pytest.mark.parametrize("seed", range(SEEDS))


@every_seed
def test_no_gpu_has_two_holders_and_no_slice_or_promise_is_broken(seed):
    world = random_world(seed).run_for(5 * HOUR)

    assert world.starts or all(node.draining or node.gpus < 8 for node in world.nodes.values())


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_promises_hold_when_every_pass_is_as_late_as_it_may_be(seed):
    world = random_world(seed, late=True).run_for(3 * HOUR)

    assert all(
        world.now - world.cluster.snapshot().settings.handover_s < at for at in world.promises.values()
    )


class WorldThatSparesVictims(World):
    def step(self):
        decisions = super().step()
        for notice in decisions.preemptions:
            if notice.reason.other_job is not None:
                assert self._is_needed(notice.job, decisions.reservations), f"{notice} could be spared"
        return decisions

    def _is_needed(self, victim, reservations):
        """Whether some node that it leaves could not hold it beside what is reserved there."""
        runs = self.cluster.runs
        jobs = self.cluster.waiting | {name: run.job for name, run in runs.items()}
        staying = [run for run in runs.values() if not self._is_out_in_time(run, runs[victim])]
        holdings = [(run.job, run.placement) for run in [*staying, runs[victim]]]
        holdings += [(jobs[reservation.job], reservation.placement) for reservation in reservations]
        return not all(fits(self.nodes[number], holdings) for number in runs[victim].placement)

    def _is_out_in_time(self, run, victim):
        return run.kill_at is not None and run.kill_at <= victim.kill_at


@every_seed
def test_no_victim_could_have_been_spared(seed):
    # With no GPUs kept for quick jobs, every free one counts as room.
    world = random_world(seed, world=WorldThatSparesVictims, quick_reserve_percent=0).run_for(3 * HOUR)

    assert world.owed_a_start <= world.promises.keys()


@every_seed
def test_a_stopped_clock_settles(seed):
    world = random_world(seed).run_for(HOUR + seed % 60 * 60)
    for job in world.arrivals:
        world.cluster.submit(replace(job, queued_at=world.now - HOUR))

    check_settles(world.cluster.snapshot())


@every_seed
def test_the_order_of_the_snapshot_does_not_matter(seed):
    snapshot = random_world(seed).run_for(2 * HOUR).cluster.snapshot()
    snapshot = replace(snapshot, now=snapshot.now + HOUR, reservations=())
    rng = Random(seed)
    shuffled = replace(snapshot, waiting=rng.sample(snapshot.waiting, len(snapshot.waiting)))

    assert plan(shuffled) == plan(snapshot)
