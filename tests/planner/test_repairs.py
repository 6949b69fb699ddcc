"""Maintenance windows, replacing a gang's node, a paused pool and parked runs."""

from dataclasses import replace
from random import Random

import pytest

from scheduling.planner import plan, refusal_to_extend
from scheduling.planner.decisions import Why
from scheduling.planner.snapshot import HOUR, Replacement, Reservation
from scheduling.simulator.cluster import Cluster

from .builders import (
    GRACE,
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
    preempted,
    promised,
    run,
    started,
    waits,
)
from .random_pools import random_world
from .test_properties import SEEDS
from .world import World

IN_TWO_HOURS = ((NOW + 2 * HOUR, NOW + 4 * HOUR),)


def test_shorter_work_fills_the_time_before_a_window_and_the_rest_starts_after_it():
    jobs = [job("b1", 8, slice_s=3 * HOUR), job("a1", 8, slice_s=HOUR)]
    first = pool([HEAVY_A, LIGHT_B], nodes(1, maintenance=IN_TWO_HOURS), waiting=jobs)
    assert waits(plan(first)) == {"b1": Why.MAINTENANCE}

    world = World(first).run_for(5 * HOUR)

    ((noticed_at, notice),) = world.preemptions
    assert world.started_at("a1") == [NOW]
    assert (notice.reason.why, noticed_at) == (Why.MAINTENANCE, NOW + 2 * HOUR - GRACE - 2 * HANDOVER)
    assert world.started_at("b1") == [NOW + 4 * HOUR]


def test_a_long_slice_goes_to_a_node_that_stays_open():
    first = pool(
        [LIGHT_B], [node(0, maintenance=IN_TWO_HOURS), node(1)], waiting=[job("b1", 8, slice_s=3 * HOUR)]
    )

    assert started(plan(first)) == {"b1": {1: 8}}


def test_a_slice_from_before_the_window_was_planned_is_honoured_and_not_extended():
    runs = [run("a1", {0: 4}, slice_left=3 * HOUR), run("a2", {0: 4}, slice_left=HOUR)]
    first = pool([HEAVY_A], nodes(1, maintenance=IN_TWO_HOURS), runs)

    assert refusal_to_extend(first, "a2", HOUR).why is Why.MAINTENANCE
    assert refusal_to_extend(first, "a2", 10 * MINUTE) is None
    noticed_at = {notice.job: time for time, notice in World(first).run_for(4 * HOUR).preemptions}
    assert noticed_at["a1"] == NOW + 3 * HOUR


def test_a_promise_is_made_before_a_window_though_a_later_one_would_cross_it():
    runs = [run("a1", {0: 8}, slice_left=10 * MINUTE), run("a2", {1: 8}, slice_left=90 * MINUTE)]
    first = pool([HEAVY_A, LIGHT_B], nodes(2, maintenance=IN_TWO_HOURS), runs, [job("b1", 8)])

    assert promised(plan(first)) == {"b1": NOW + 10 * MINUTE + GRACE + 2 * HANDOVER}


def test_a_window_voids_a_promise_that_would_cross_it():
    first = pool(
        [HEAVY_A, LIGHT_B],
        nodes(1, maintenance=IN_TWO_HOURS),
        [run("a1", {0: 8}, slice_left=90 * MINUTE)],
        [job("b1", 8)],
        [Reservation("b1", {0: 8}, NOW + 92 * MINUTE)],
    )

    assert plan(first).voided["b1"].why is Why.MAINTENANCE


class WorldWithWindows(World):
    def __init__(self, first, **options):
        chance = Random(len(options["arrivals"]))

        def with_window(spec):
            start = NOW + chance.choice([20 * MINUTE, HOUR, 150 * MINUTE])
            return replace(spec, maintenance=((start, start + chance.choice([MINUTE, HOUR])),))

        planned = [with_window(spec) if chance.random() < 0.7 else spec for spec in first.nodes]
        super().__init__(replace(first, nodes=planned), **options)

    def step(self):
        decisions = super().step()
        for live in self.cluster.runs.values():
            ends_at = live.kill_at or max(live.slice_ends_at, self.now)
            for start, end in (
                window for number in live.placement for window in self.nodes[number].maintenance
            ):
                assert ends_at <= start or end <= live.started_at, f"{live} is in the way of maintenance"
        return decisions


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_every_node_is_empty_for_its_window_and_no_promise_is_broken(seed, late):
    world = random_world(seed, late=late, world=WorldWithWindows).run_for(3 * HOUR)

    assert all(world.now - HANDOVER < at for at in world.promises.values())


def after_losing_a_node(*runs, waiting=(), reservations=(), gang=None):
    """Heavy a's gang had the nodes 0 to 2, and 2 is draining. b is within its share, and wants GPUs."""
    first = pool(
        [account("a", 4, standing=2), account("b", 28, standing=0.1)],
        [node(0), node(1), node(2, draining=True), node(3)],
        [*runs, *([gang] if gang else [])],
        [*waiting, *([] if gang else [job("a1", 24, requeued_at=NOW)])],
        reservations,
    )
    return replace(first, replacements=[Replacement("a1", frozenset({0, 1}), NOW + 30 * MINUTE)])


def test_a_gang_that_lost_a_node_takes_a_free_one_before_a_better_claim_does():
    decisions = plan(after_losing_a_node(waiting=[job("b1", 8)]))

    assert started(decisions) == {"a1": {0: 8, 1: 8, 3: 8}}


def test_it_has_first_claim_on_a_run_that_is_past_its_slice():
    world = World(after_losing_a_node(run("b1", {3: 8}), waiting=[job("b2", 8)])).run_for(10 * MINUTE)

    assert [(notice.job, notice.reason.why) for _, notice in world.preemptions] == [("b1", Why.REPLACEMENT)]
    assert [(time, start.job) for time, start in world.starts] == [(NOW + GRACE, "a1")]


def test_nothing_takes_its_gpus_while_its_last_run_is_leaving():
    gang = run("a1", {0: 8, 1: 8, 2: 8}, slice_left=HOUR, kill_at=NOW + GRACE)
    promise = Reservation("b2", {0: 8, 1: 8}, NOW + HOUR + 2 * MINUTE)
    first = after_losing_a_node(
        run("b1", {3: 8}, slice_left=HOUR), waiting=[job("b2", 16)], reservations=[promise], gang=gang
    )

    decisions = plan(first)

    assert (decisions.voided["b2"].why, promised(decisions)) == (Why.REPLACEMENT, {})


@pytest.mark.parametrize("others", [[], [run("a2", {3: 8})]], ids=["free", "past its slice"])
def test_no_new_slice_takes_its_replacement_while_its_last_run_is_leaving(others):
    gang = run("a1", {0: 8, 1: 8, 2: 8}, slice_left=HOUR, kill_at=NOW + GRACE)
    first = after_losing_a_node(*others, waiting=[job("b1", 8)], gang=gang)

    decisions = plan(first)
    assert (started(decisions), preempted(decisions)) == ({}, {})
    # One node is all that it lacks.
    assert started(plan(replace(first, nodes=[*first.nodes, node(4), node(5)]))).keys() == {"b1"}


def test_its_nodes_are_held_for_a_bounded_time_and_it_keeps_a_promise_after_that():
    first = after_losing_a_node(run("b1", {3: 8}, slice_left=3 * HOUR), waiting=[job("b2", 8)])

    world = World(first).run_for(4 * HOUR)

    assert world.started_at("b2") == [NOW + 30 * MINUTE]
    assert world.started_at("a1")[0] <= NOW + 3 * HOUR + GRACE + 2 * HANDOVER


def test_with_no_node_to_be_had_it_says_until_when_the_others_are_kept():
    first = after_losing_a_node()

    reason = plan(replace(first, nodes=first.nodes[:3])).waits["a1"]

    assert (reason.why, reason.at) == (Why.REPLACEMENT, NOW + 30 * MINUTE)


def test_a_paused_pool_starts_nothing_preempts_nobody_and_voids_its_promises():
    first = pool(
        [HEAVY_A, LIGHT_B],
        [node(0), node(1), node(2, draining=True)],
        [run("a1", {0: 8}), run("a2", {2: 8})],
        [job("b1", 16), job("b2", 1)],
        [Reservation("b1", {0: 8, 1: 8}, NOW + MINUTE)],
    )

    decisions = plan(replace(first, paused=True))

    assert (started(decisions), preempted(decisions), promised(decisions)) == ({}, {}, {})
    assert waits(decisions) == {"b1": Why.PAUSED, "b2": Why.PAUSED}
    assert decisions.voided["b1"].why is Why.PAUSED


def test_a_parked_run_is_the_first_victim_once_past_its_slice_even_within_its_share():
    def victims(slice_left):
        parked = replace(run("b1", {0: 4}, slice_left=slice_left, resumable=False), parked=True)
        runs = [parked, run("a1", {0: 4}, funded=False)]
        return preempted(plan(pool([HEAVY_A, LIGHT_B], nodes(1), runs, [job("a2", 4)])))

    assert victims(slice_left=0) == {"b1": Why.PARKED}
    assert victims(slice_left=MINUTE) == {"a1": Why.WAS_SPARE}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_pass_is_sound_while_a_gang_is_being_given_another_node(seed):
    world = random_world(seed).run_for(HOUR + seed % 6 * 20 * MINUTE)
    snapshot = world.cluster.snapshot()
    gangs = [live for live in snapshot.runs if len(live.placement) > 1 and live.funded and not live.kill_at]
    for gang in gangs[:1]:
        bad, *healthy = gang.placement
        stopped = replace(gang, kill_at=snapshot.now + gang.job.grace_s)
        snapshot = replace(
            snapshot,
            nodes=[replace(spec, draining=spec.draining or spec.id == bad) for spec in snapshot.nodes],
            runs=[stopped if live is gang else live for live in snapshot.runs],
            replacements=[Replacement(gang.job.id, frozenset(healthy), snapshot.now + 30 * MINUTE)],
        )
    # The drain voids some promises. From then on, all must hold.
    cluster = Cluster(snapshot)
    cluster.apply(plan(snapshot))

    after = World(cluster.snapshot(), arrivals=world.arrivals).run_for(HOUR)

    assert all(after.now <= at for at in after.promises.values())
