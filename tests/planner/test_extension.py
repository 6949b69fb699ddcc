from dataclasses import replace

import pytest

from scheduling.planner import refusal_to_extend
from scheduling.planner.decisions import Reason, Why
from scheduling.planner.snapshot import DAY, HOUR, Reservation

from .builders import GRACE, HANDOVER, HEAVY_A, LIGHT_B, MINUTE, NOW, account, job, node, nodes, pool, run

AB = [HEAVY_A, LIGHT_B]


def why_not(snapshot, name, seconds=HOUR):
    refusal = refusal_to_extend(snapshot, name, seconds)
    return refusal and refusal.why


@pytest.mark.parametrize("slice_left", [-HOUR, MINUTE])
def test_granted_when_only_a_worse_claim_waits(slice_left):
    snapshot = pool(AB, nodes(1), [run("b1", {0: 8}, slice_left=slice_left)], [job("a1", 8)])

    assert why_not(snapshot, "b1") is None


@pytest.mark.parametrize("slice_left", [-HOUR, MINUTE])
def test_refused_when_a_better_claim_waits_for_those_gpus(slice_left):
    snapshot = pool(AB, nodes(1), [run("a1", {0: 8}, slice_left=slice_left)], [job("b1", 8)])
    refusal = refusal_to_extend(snapshot, "a1", HOUR)

    assert (refusal.why, refusal.other_job) == (Why.BETTER_CLAIM, "b1")
    assert (refusal.own.account, refusal.other.account) == ("a", "b")


def test_refused_for_a_better_claim_that_is_being_patient():
    runs = [run("a1", {0: 8}), run("a2", {1: 8}, slice_left=HOUR, age=MINUTE)]

    assert why_not(pool(AB, nodes(2), runs, [job("b1", 8, queued_at=NOW)]), "a1") is Why.BETTER_CLAIM


def test_granted_to_a_run_that_would_only_be_repacked():
    runs = [run("b1", {0: 4}), run("b2", {1: 4})]

    assert why_not(pool(AB, nodes(2), runs, [job("a1", 8)]), "b1") is None


def test_granted_beside_the_gap_that_a_lighter_run_moves_into():
    runs = [run("b1", {0: 2}), run("a2", {1: 6}, slice_left=HOUR)]

    assert why_not(pool(AB, nodes(2), runs, [job("a1", 8)]), "a2") is None


def test_refused_for_a_gang_that_is_about_to_be_promised_those_gpus():
    runs = [run("a1", {0: 8}, slice_left=MINUTE), run("a2", {1: 8}, slice_left=HOUR)]
    snapshot = pool(AB, nodes(2), runs, [job("b1", 16)])

    assert why_not(snapshot, "a1", 2 * HOUR) is Why.BETTER_CLAIM
    assert why_not(snapshot, "a1", 10 * MINUTE) is None


def test_granted_when_the_better_claim_cannot_use_those_gpus():
    waiting = [job("b1", 8, excluded_nodes=frozenset({0}))]
    runs = [run("a1", {0: 8}), run("a2", {1: 8}, slice_left=HOUR)]

    assert why_not(pool(AB, nodes(2), runs, waiting), "a1") is None


def test_granted_up_to_a_promise_and_not_a_second_further():
    at = NOW + 2 * HOUR + GRACE + 2 * HANDOVER
    runs = [run("a1", {0: 8}, slice_left=HOUR), run("a2", {1: 8}, slice_left=2 * HOUR)]
    snapshot = pool(AB, nodes(2), runs, [job("b1", 16)], [Reservation("b1", {0: 8, 1: 8}, at)])

    assert why_not(snapshot, "a1", HOUR) is None
    assert refusal_to_extend(snapshot, "a1", HOUR + 1) == Reason(Why.PROMISE, other_job="b1", at=at)


def test_refused_on_a_draining_node():
    snapshot = pool(AB, [node(0, draining=True)], [run("a1", {0: 8}, slice_left=HOUR)])

    assert refusal_to_extend(snapshot, "a1", MINUTE) == Reason(Why.DRAIN, node=0)


def test_refused_after_the_notice():
    snapshot = pool(AB, nodes(1), [run("a1", {0: 8}, kill_at=NOW + 5)])

    assert refusal_to_extend(snapshot, "a1", MINUTE) == Reason(Why.BEING_FREED, at=NOW + 5)


def test_the_balance_must_cover_it():
    snapshot = pool([replace(HEAVY_A, free_balance=2 * HOUR)], nodes(1), [run("a1", {0: 2}, slice_left=1)])

    assert why_not(snapshot, "a1", HOUR) is None
    assert why_not(snapshot, "a1", HOUR + 1) is Why.OUT_OF_BUDGET


def test_a_spare_run_has_no_slice_to_extend():
    assert why_not(pool(AB, nodes(1), [run("a1", {0: 1}, funded=False)]), "a1") is Why.OUT_OF_BUDGET


@pytest.mark.parametrize(("gpus", "why"), [(4, None), (5, Why.PROTECTION_CAP)])
def test_extending_past_the_longest_slice_meets_the_cap_on_protection(gpus, why):
    accounts = [HEAVY_A, account("b", 4, standing=1)]

    assert why_not(pool(accounts, nodes(1), [run("a1", {0: gpus})]), "a1", DAY) is why


def quick_run_beside(held, waiting=(), **settings):
    runs = [run("a1", {0: 2}, slice_left=MINUTE, slice_s=5 * MINUTE, quick=True), run("b1", {0: held})]
    return pool([HEAVY_A, replace(LIGHT_B, weight=8)], nodes(1), runs, waiting, **settings)


@pytest.mark.parametrize("seconds", [1, 7 * HOUR])
def test_a_quick_run_cannot_keep_the_gpus_that_are_kept_for_quick_jobs(seconds):
    snapshot = quick_run_beside(6, quick_reserve_percent=25)

    assert refusal_to_extend(snapshot, "a1", seconds) == Reason(Why.QUICK)


def test_a_quick_run_is_extended_if_an_ordinary_job_could_start_in_its_place():
    assert why_not(quick_run_beside(4, quick_reserve_percent=25), "a1", 7 * HOUR) is None


def test_a_quick_run_cannot_keep_gpus_from_a_job_that_it_jumped():
    """The earlier job has no claim on a run, but would have had its turn first."""
    refusal = refusal_to_extend(quick_run_beside(6, [job("a2", 2, queued_at=NOW - 2 * DAY)]), "a1", HOUR)

    assert (refusal.why, refusal.other_job) == (Why.BETTER_CLAIM, "a2")


def test_what_a_quick_run_has_set_aside_counts_toward_its_extension():
    snapshot = replace(quick_run_beside(6), accounts=[replace(HEAVY_A, free_balance=2 * HOUR), LIGHT_B])

    assert why_not(snapshot, "a1", HOUR) is None
