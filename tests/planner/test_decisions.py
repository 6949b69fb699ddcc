"""What decisions carry besides who runs: funding, grace, reasons and their figures."""

from dataclasses import replace
from math import inf

import pytest

from scheduling.planner import largest_job, needs_per_gpu, plan
from scheduling.planner.decisions import Reason, ShareFigures, Why
from scheduling.planner.pool_state import ROOMS_PER_PASS
from scheduling.planner.snapshot import HOUR, Account, Reservation

from .builders import GRACE, HANDOVER, HEAVY_A, LIGHT_B, NOW, WINDOW, account, job, node, nodes, pool, run

AB = [HEAVY_A, LIGHT_B]
ONE_SLICE = HOUR + GRACE


@pytest.mark.parametrize(
    ("balance", "funded"), [(ONE_SLICE - 1, 0), (ONE_SLICE, 1), (3 * ONE_SLICE, 3), (None, 10)]
)
def test_starts_in_one_pass_draw_on_one_balance(balance, funded):
    waiting = [job(f"b{n}", 1) for n in range(10)]
    decisions = plan(pool([replace(LIGHT_B, free_balance=balance)], nodes(2), waiting=waiting))

    assert [start.funded for start in decisions.starts] == [True] * funded + [False] * (10 - funded)


def test_a_promised_job_keeps_its_part_of_the_balance():
    accounts = [HEAVY_A, replace(LIGHT_B, free_balance=8 * ONE_SLICE)]
    runs = [run("a1", {0: 8}, slice_left=HOUR), run("a2", {1: 4}, slice_left=2 * HOUR)]
    decisions = plan(pool(accounts, nodes(2), runs, [job("b1", 8), job("b2", 1)]))

    assert [reservation.job for reservation in decisions.reservations] == ["b1"]
    assert [(start.job, start.funded) for start in decisions.starts] == [("b2", False)]


@pytest.mark.parametrize(("funded", "grace_s"), [(True, 300), (False, 60)])
def test_the_grace_of_a_spare_run_is_capped(funded, grace_s):
    decisions = plan(pool(AB, nodes(1), [run("a1", {0: 8}, grace_s=300, funded=funded)], [job("b1", 8)]))

    assert decisions.preemptions[0].kill_at == NOW + grace_s


def test_standing_counts_the_rest_of_running_slices():
    decisions = plan(
        pool([account("b", 4, 0.5), account("z", 0)], nodes(1), [run("b1", {0: 4}, slice_left=HOUR)])
    )

    assert decisions.figures["b"] == ShareFigures("b", 4, 4, pytest.approx(0.5 + HOUR / WINDOW), True)
    assert decisions.figures["z"] == ShareFigures("z", 0, 0, inf, False)


def test_spare_runs_count_for_nothing():
    decisions = plan(pool(AB, nodes(1), [run("b1", {0: 8}, funded=False)]))

    assert decisions.figures["b"] == ShareFigures("b", 4, 0, 0.1, True)


def test_a_start_carries_its_accounts_figures():
    [start] = plan(pool(AB, nodes(1), waiting=[job("b1", 2)])).starts

    assert start.reason == Reason(Why.FREE_GPUS, own=ShareFigures("b", 4, 2, 0.1, True))


def test_a_backfill_names_the_promise_that_it_fits_before():
    reservation = Reservation("b1", {0: 8}, NOW + 3 * HOUR)
    snapshot = pool(
        AB, nodes(1), [run("a1", {0: 4}, slice_left=HOUR)], [job("b1", 8), job("a2", 1)], [reservation]
    )

    assert plan(snapshot).starts[0].reason == Reason(Why.BACKFILL, other_job="b1", at=NOW + 3 * HOUR)


def test_a_preemption_compares_the_children_of_the_lowest_common_ancestor():
    accounts = [account("p", 4, 2), account("q", 4, 2, "p"), account("a", 4, 2, "q"), LIGHT_B]
    [notice] = plan(pool(accounts, nodes(1), [run("a1", {0: 8})], [job("b1", 3)])).preemptions

    own, other = ShareFigures("p", 4, 8, 2, False), ShareFigures("b", 4, 3, 0.1, True)
    assert notice.reason == Reason(Why.SHARE, other_job="b1", own=own, other=other)


def test_a_preemption_inside_a_project_compares_the_members():
    accounts = [account("a", 8, used_by_member={"ann": 900 * HOUR, "bob": HOUR})]
    [notice] = plan(
        pool(accounts, nodes(1), [run("a1", {0: 8}, user="ann")], [job("a2", 8, user="bob")])
    ).preemptions

    assert notice.reason == Reason(Why.MEMBER_USE, other_job="a2", own_use=900 * HOUR, other_use=HOUR)


def test_a_promised_job_is_told_of_the_last_slice_in_its_way():
    runs = [run("a1", {0: 8}), run("a2", {1: 8}, slice_left=3 * HOUR)]
    decisions = plan(pool(AB, nodes(2), runs, [job("b1", 16)]))

    at = NOW + 3 * HOUR + GRACE + 2 * HANDOVER
    assert decisions.waits["b1"] == Reason(Why.PROMISED, other_job="a2", at=at, slice_ends_at=NOW + 3 * HOUR)
    assert decisions.wake_at <= NOW + 3 * HOUR


def test_waits_are_listed_in_line_and_name_who_is_ahead():
    accounts = [*AB, account("c", 8, 0.05)]
    waiting = [job("a1", 8), job("b2", 8), job("b1", 8, queued_at=0)]
    decisions = plan(pool(accounts, nodes(1), [run("c1", {0: 8})], waiting))

    a, b, c = (
        ShareFigures("a", 4, 8, 2, False),
        ShareFigures("b", 4, 8, 0.1, False),
        ShareFigures("c", 8, 8, 0.05, True),
    )
    assert list(decisions.waits.items()) == [
        ("b1", Reason(Why.NO_CLAIM, other_job="c1", own=b, other=c)),
        ("b2", Reason(Why.BEHIND_IN_PROJECT, other_job="b1", own_use=0, other_use=0)),
        ("a1", Reason(Why.BEHIND_ACCOUNT, other_job="b1", own=a, other=b)),
    ]


def test_a_job_that_displaces_a_share_starts_marked_with_it():
    snapshot = pool([account("a", 4, 0.9), LIGHT_B], nodes(1), [run("a1", {0: 4})], [job("b1", 8)])
    reservations = plan(snapshot).reservations
    [start] = plan(replace(snapshot, runs=[], reservations=reservations)).starts

    assert (start.reason.why, start.displaced) == (Why.RESERVED, {"a"})


def test_a_pass_that_cannot_make_room_for_everyone_asks_for_another_at_once():
    count = ROOMS_PER_PASS + 1
    runs = [run(f"a{n}", {n: 8}) for n in range(count)]
    snapshot = pool(
        [HEAVY_A, account("b", 8 * count)], nodes(count), runs, [job(f"b{n}", 8) for n in range(count)]
    )
    decisions = plan(snapshot)

    assert (len(decisions.preemptions), decisions.wake_at) == (ROOMS_PER_PASS, NOW)


def test_an_idle_queue_needs_no_wake_up():
    assert plan(pool(AB, nodes(1), [run("a1", {0: 8}, slice_left=HOUR)])).wake_at is None


def test_an_account_under_its_own_child_is_refused():
    with pytest.raises(ValueError, match="their own"):
        plan(pool([Account("a", "b", 1), Account("b", "a", 1)], nodes(1)))


MIXED = [
    node(0, 0, installed_gpus=8, cpus=64, draining=True, reachable=False),
    node(1, 8, cpus=16, labels=frozenset({"ib"})),
    node(2, 4, cpus=64, cluster=1, labels=frozenset({"ib"})),
]


@pytest.mark.parametrize(
    ("needs", "gpus"),
    [
        ({}, 16),
        ({"cpus_per_gpu": 8}, 10),
        ({"labels": frozenset({"ib"})}, 8),
        ({"excluded_nodes": frozenset({0, 1})}, 4),
        ({"memory_mb_per_gpu": 1}, 0),
        ({"gpus_per_node": 2}, 4),
        ({"gpus_per_node": 8}, 16),
        ({"gpus_per_node": 9}, 0),
    ],
)
def test_the_largest_job_is_what_one_cluster_could_ever_hold(needs, gpus):
    assert largest_job(MIXED, job("a1", 99, **needs)) == gpus


@pytest.mark.parametrize(
    ("usable", "asks", "gets"),
    [
        (8, {}, (7, 125)),
        (8, {"cpus_per_gpu": 2}, (2, 125)),
        (8, {"memory_mb_per_gpu": 900}, (7, 900)),
        (6, {}, (10, 166)),
        (0, {}, (0, 0)),
    ],
)
def test_a_job_gets_what_it_asks_for_or_else_the_nodes_proportion(usable, asks, gets):
    its_node = node(0, usable, installed_gpus=8, cpus=62, memory_mb=1000)

    assert needs_per_gpu(job("a1", 1, **asks), its_node) == gets


def reason_when_a_promise_is_due(accounts, *, earmarked=False):
    due = Reservation("b1", {0: 8}, NOW + GRACE + HANDOVER, earmarked)
    [notice] = plan(pool(accounts, nodes(1), [run("a1", {0: 8})], [job("b1", 8)], [due])).preemptions
    return notice.reason


@pytest.mark.parametrize("earmarked", [False, True])
def test_a_promise_gives_the_claim_behind_it_while_that_holds(earmarked):
    reason = reason_when_a_promise_is_due([HEAVY_A, account("b", 8, 0.5)], earmarked=earmarked)

    assert reason == Reason(
        Why.SHARE,
        other_job="b1",
        own=ShareFigures("a", 4, 8, 2, False),
        other=ShareFigures("b", 8, 8, 0.5, True),
    )


def test_a_promise_without_a_claim_carries_the_figures_that_bear_it_out():
    reason = reason_when_a_promise_is_due([account("a", 8, 0.75), account("b", 4, 0.25)])

    assert (reason.why, reason.at) == (Why.PROMISE, NOW + GRACE + HANDOVER)
    assert (reason.own, reason.other) == (
        ShareFigures("a", 8, 8, 0.75, True),
        ShareFigures("b", 4, 8, 0.25, False),
    )


def test_a_promise_carries_no_figures_that_speak_against_it():
    reason = reason_when_a_promise_is_due([account("a", 8, 0.25), account("b", 4, 0.75)])

    assert reason == Reason(Why.PROMISE, other_job="b1", at=NOW + GRACE + HANDOVER)


def test_a_high_priority_does_not_turn_a_preemption_onto_another_project():
    accounts = [account("a", 4, 3), account("b", 8), account("c", 4, 2)]
    runs = [run("a1", {0: 8}, priority=10**6), run("c1", {1: 8})]

    assert [notice.job for notice in plan(pool(accounts, nodes(2), runs, [job("b1", 8)])).preemptions] == [
        "a1"
    ]


def test_a_scaled_weight_still_covers_its_whole_number_of_gpus():
    decisions = plan(pool([account("a", 49 * (4 / 49))], nodes(1), [run("a1", {0: 4})]))

    assert decisions.figures["a"].within_share
