"""Each scenario in scenarios/ gives its outcome, and also settles on a stopped clock."""

from copy import deepcopy

import pytest

from scheduling.planner import largest_job, plan
from scheduling.planner.decisions import Why
from scheduling.planner.snapshot import HOUR

from .builders import (
    NOW,
    job,
    preempted,
    promised,
    started,
    waits,
)
from .scenarios.claims import INSIDE_A_PROJECT, SHARE_AND_STANDING, TREE
from .scenarios.promises import GANGS, NODES, PROMISES
from .scenarios.shapes import GPUS_PER_NODE, PROPORTIONS
from .scenarios.slices import QUICK_JOBS, SLICES_AND_VICTIMS
from .scenarios.uninterrupted import UNINTERRUPTED, UNSAVED
from .world import check_settles

SCENARIOS = [
    *SHARE_AND_STANDING,
    *TREE,
    *INSIDE_A_PROJECT,
    *SLICES_AND_VICTIMS,
    *QUICK_JOBS,
    *PROMISES,
    *GANGS,
    *NODES,
    *GPUS_PER_NODE,
    *PROPORTIONS,
    *UNINTERRUPTED,
    *UNSAVED,
]
every_scenario = pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)


@every_scenario
def test_outcome(scenario):
    decisions = plan(scenario.given)

    assert started(decisions) == scenario.starts
    assert preempted(decisions) == scenario.preempts
    assert {name: reason.why for name, reason in decisions.voided.items()} == scenario.voids
    assert {name: waits(decisions).get(name) for name in scenario.waits} == scenario.waits
    assert {name: promised(decisions).get(name) for name in scenario.promises} == scenario.promises


@every_scenario
def test_it_settles_with_the_clock_stopped(scenario):
    check_settles(scenario.given)


def named(name):
    [scenario] = [scenario for scenario in SCENARIOS if scenario.name == name]
    return scenario.given


def test_top_priority_gives_a_heavy_account_no_claim():
    decisions = plan(named("a heavy account's top priority takes nothing from a light one"))

    reason = decisions.waits["a1"]
    assert not decisions.preemptions
    assert (reason.why, reason.other_job) == (Why.NO_CLAIM, "b1")
    assert reason.own.standing > reason.other.standing


def test_a_gang_that_a_slice_blocks_preempts_nobody_and_is_told_of_that_slice():
    decisions = plan(named("nobody is preempted for a gang that a slice still blocks"))

    reason = decisions.waits["b1"]
    assert not decisions.preemptions
    assert (reason.other_job, reason.slice_ends_at) == ("a2", NOW + 3 * HOUR)


def test_a_job_as_large_as_the_pool_starts_and_is_the_largest_that_fits():
    given = named("a job as large as the pool takes the kept GPUs too")

    assert started(plan(given)) == {"b1": {0: 8, 1: 8}}
    assert largest_job(given.nodes, job("b2", 17)) == 16


def test_accounts_with_no_weight_go_last_and_leave_each_other_alone():
    beside_a_heavy_one = plan(named("a heavy account goes before one with no weight"))
    alone = plan(named("accounts with no weight fill idle GPUs and leave each other alone"))

    assert list(started(beside_a_heavy_one)) == ["a1"]
    assert (list(started(alone)), alone.preemptions) == (["z1"], [])


@every_scenario
def test_planning_is_a_pure_function(scenario):
    before = deepcopy(scenario.given)

    assert plan(scenario.given) == plan(before)
    assert scenario.given == before
