"""Bookings, one rule at a time. The project b has the booking, and a is everybody else."""

from dataclasses import replace

import pytest

from scheduling.planner import place_booking, plan, refusal_to_extend
from scheduling.planner.decisions import Booked, Entry, Why
from scheduling.planner.snapshot import DAY, HOUR, Booking, Replacement, Reservation

from .builders import (
    GRACE,
    HANDOVER,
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
from .world import World

START, END = NOW + 2 * HOUR, NOW + 6 * HOUR
# Without its booking, b would have no claim on anything, and no hours.
ACCOUNTS = [account("a", 16, standing=0.1), account("b", 1, standing=3, free_balance=0)]
RICH = [ACCOUNTS[0], account("b", 8, standing=3)]


def booking(placement, *, start=START, end=END, number=1, **fields):
    return Booking(number, "b", sum(placement.values()), start, end, placement=placement, **fields)


def begun(placement, **fields):
    return booking(placement, start=NOW - HOUR, **fields)


def booked_pool(bookings, machines, runs=(), waiting=(), *, accounts=ACCOUNTS, **more):
    return replace(pool(accounts, machines, runs, waiting), bookings=bookings, **more)


def inside(name, placement, **fields):
    return run(name, placement, slice_left=END - NOW, booking=1, **fields)


def test_no_protection_crosses_the_start_and_shorter_work_fills_the_time_before():
    jobs = [job("a1", 8, slice_s=3 * HOUR), job("a2", 8, slice_s=HOUR)]

    decisions = plan(booked_pool([booking({0: 8})], nodes(1), waiting=jobs))

    assert started(decisions) == {"a2": {0: 8}}
    assert (decisions.waits["a1"].why, decisions.waits["a1"].at) == (Why.BOOKING, START)


def test_the_rest_of_a_node_that_is_partly_booked_is_open_to_long_jobs():
    jobs = [job(f"a{number}", 2, slice_s=8 * HOUR) for number in (1, 2, 3)]

    decisions = plan(booked_pool([booking({0: 3})], nodes(1), waiting=jobs))

    assert (list(started(decisions)), waits(decisions)) == (["a1", "a2"], {"a3": Why.BOOKING})


def test_a_waiting_job_starts_on_the_second_and_its_victim_has_its_whole_grace():
    first = booked_pool([booking({0: 8})], nodes(1), [run("a1", {0: 8}, grace_s=300)], [job("b1", 8)])

    world = World(first).run_for(3 * HOUR)

    ((noticed_at, notice),) = world.preemptions
    assert world.started_at("b1") == [START]
    assert (notice.reason.why, notice.kill_at - noticed_at) == (Why.BOOKING, 300)
    assert START - notice.kill_at == HANDOVER


def test_a_run_past_its_slice_stays_until_the_project_wants_the_gpus_and_yields_within_a_grace():
    first = booked_pool([booking({0: 8})], nodes(1), [run("a1", {0: 8})])

    world = World(first, arrivals=[job("b1", 8, queued_at=START + HOUR)]).run_for(4 * HOUR)

    assert [time for time, _ in world.preemptions] == [START + HOUR]
    assert world.started_at("b1") == [START + HOUR + GRACE]


def test_a_run_in_a_booking_is_not_preempted_until_it_ends():
    first = booked_pool([begun({0: 8})], nodes(1), waiting=[job("b1", 8, slice_s=5 * MINUTE), job("a1", 8)])

    world = World(first).run_for(7 * HOUR)

    assert [(time, notice.job) for time, notice in world.preemptions] == [(END, "b1")]


def test_idle_booked_gpus_go_to_spare_jobs_and_to_no_funded_one():
    jobs = [job("a1", 4), job("a2", 4, funded=False)]

    decisions = plan(booked_pool([begun({0: 8})], nodes(1), waiting=jobs))

    assert (started(decisions), waits(decisions)) == ({"a2": {0: 4}}, {"a1": Why.BOOKING})


def test_an_empty_booked_node_goes_to_the_queue_if_the_booking_can_move_to_runs_past_their_slices():
    first = booked_pool([begun({0: 8})], nodes(2), [run("a1", {1: 8})], [job("a2", 8)])

    world = World(first, arrivals=[job("b1", 8, queued_at=NOW + MINUTE)]).run_for(10 * MINUTE)

    assert (world.started_at("a2"), world.started_at("b1")) == ([NOW], [NOW + MINUTE + GRACE])
    assert list(world.times_preempted()) == ["a1"]


@pytest.mark.parametrize("other", [run("a1", {1: 8}, slice_left=MINUTE), run("a1", {1: 8}, saves=False)])
def test_it_does_not_move_to_a_run_that_is_protected_or_would_lose_its_work(other):
    decisions = plan(booked_pool([begun({0: 8})], nodes(2), [other], [job("a2", 8)]))

    assert decisions.booked == {1: Booked({0: 8})}


def test_it_takes_no_more_than_its_gpus_and_the_largest_job_goes_first():
    jobs = [job("b1", 1, queued_at=NOW - DAY), job("b2", 8)]

    decisions = plan(booked_pool([begun({0: 8})], nodes(2), [run("a1", {1: 8})], jobs))

    assert (decisions.entries, list(decisions.waits)) == ({"b2": Entry(1, END)}, ["b1"])


def test_priority_goes_before_size():
    jobs = [job("b1", 1, priority=1), job("b2", 8)]

    assert list(plan(booked_pool([begun({0: 8})], nodes(1), waiting=jobs)).entries) == ["b1"]


def test_nobody_is_preempted_while_gpus_are_free_elsewhere():
    decisions = plan(booked_pool([begun({0: 8})], nodes(2), [run("a1", {0: 8})], [job("b1", 8)]))

    assert (started(decisions), preempted(decisions)) == ({"b1": {1: 8}}, {})
    assert decisions.booked == {1: Booked({1: 8})}


def test_a_job_that_its_nodes_do_not_suit_gets_others():
    machines = [node(0), node(1, labels=frozenset({"ib"}))]
    fussy = job("b1", 8, labels=frozenset({"ib"}))
    first = booked_pool([begun({0: 8})], machines, [run("a1", {1: 8})], [fussy])

    assert World(first).run_for(HOUR).started_at("b1") == [NOW + GRACE]


def test_a_run_that_is_already_going_joins_it_and_the_booking_follows():
    runs = [run("b1", {1: 2}), run("b2", {1: 2}, funded=False)]

    decisions = plan(booked_pool([begun({0: 8})], nodes(2), runs))

    assert decisions.entries == {"b1": Entry(1, END)}
    assert decisions.booked == {1: Booked({0: 6, 1: 2})}


def test_a_booking_on_whole_nodes_stays_whole():
    first = booked_pool([begun({0: 8}, whole_nodes=True)], nodes(2), [run("b1", {1: 2}), run("a1", {0: 8})])

    decisions = plan(replace(first, waiting=[job("b2", 1)]))

    assert (decisions.entries, decisions.booked) == ({}, {1: Booked({0: 8})})
    assert preempted(decisions) == {"a1": Why.BOOKING}


@pytest.mark.parametrize(("accounts", "until"), [(RICH, NOW + 8 * HOUR), (ACCOUNTS, END)])
def test_a_slice_outlasts_the_booking_if_the_project_can_pay_for_it(accounts, until):
    first = booked_pool([begun({0: 8})], nodes(1), [], [job("b1", 8, slice_s=8 * HOUR)], accounts=accounts)

    assert plan(first).entries == {"b1": Entry(1, until)}


def test_one_booking_can_follow_another_on_the_same_node():
    next_one = replace(booking({0: 8}, start=END, end=END + HOUR, number=2), project="a")
    first = booked_pool([begun({0: 8})], nodes(1), [], [job("b1", 8, slice_s=8 * HOUR)], accounts=RICH)
    assert place_booking(first, next_one).is_sound

    first = replace(first, bookings=[*first.bookings, next_one])
    world = World(first, arrivals=[job("a1", 8, queued_at=NOW + HOUR)]).run_for(7 * HOUR)

    assert world.started_at("a1") == [END + GRACE]


def test_a_slice_that_the_next_booking_would_cut_short_goes_to_another_node():
    bookings = [begun({0: 8}), replace(booking({0: 8}, start=END, end=END + HOUR, number=2), project="a")]
    first = booked_pool(bookings, nodes(2), [], [job("b1", 8, slice_s=8 * HOUR)], accounts=RICH)

    decisions = plan(first)

    assert (started(decisions), decisions.entries) == ({"b1": {1: 8}}, {"b1": Entry(1, NOW + 8 * HOUR)})


def test_its_idle_gpus_count_as_held_and_its_runs_only_once():
    decisions = plan(booked_pool([begun({0: 8})], nodes(1), [inside("b1", {0: 3})]))

    assert decisions.figures["b"].held == 8


@pytest.mark.parametrize(
    "failed",
    [
        node(0, reachable=False),
        node(0, draining=True),
        node(0, 7, installed_gpus=8),
        node(0, maintenance=((START + HOUR, START + 2 * HOUR),)),
    ],
)
def test_a_failed_node_is_replaced_from_the_pool(failed):
    runs = [run("a1", {2: 8}, slice_left=3 * HOUR), run("a2", {3: 8})]

    decisions = plan(booked_pool([booking({0: 8, 1: 8})], [failed, node(1), node(2), node(3)], runs))

    assert decisions.booked == {1: Booked({1: 8, 3: 8})}


def test_if_every_other_node_is_protected_it_gets_the_first_to_come_free_and_no_slice_is_broken():
    runs = [run("a1", {1: 8}, slice_left=3 * HOUR), run("a2", {2: 8}, slice_left=HOUR)]
    first = booked_pool([begun({0: 8})], [node(0, draining=True), node(1), node(2)], runs, [job("b1", 8)])
    assert plan(first).booked == {1: Booked({2: 8}, missing=8)}

    world = World(replace(first, waiting=[job("b1", 8), job("a3", 8)])).run_for(2 * HOUR)

    assert world.started_at("b1") == [NOW + HOUR + GRACE]


def test_a_gang_that_lost_a_node_restarts_in_the_booking_before_its_colleagues():
    machines = [node(0), node(1, draining=True), node(2)]
    gang = inside("b1", {0: 8, 1: 8}, kill_at=NOW + GRACE)
    first = booked_pool(
        [begun({0: 8, 1: 8})], machines, [gang, run("a1", {2: 8})], [job("b2", 8, priority=1)]
    )

    world = World(replace(first, replacements=[Replacement("b1", frozenset({0}), NOW + HOUR)]))
    world.ends["b1"] = NOW + GRACE, True

    assert [start.job for _, start in world.run_for(10 * MINUTE).starts] == ["b1"]


def test_it_stays_on_a_silent_cluster_if_there_is_no_other():
    decisions = plan(booked_pool([booking({1: 8})], nodes(2, reachable=False)))

    assert decisions.booked == {1: Booked({1: 8}, missing=8)}


def test_a_slice_is_not_extended_into_it():
    first = booked_pool([booking({0: 8})], nodes(1), [run("a1", {0: 8}, slice_left=HOUR)])

    assert refusal_to_extend(first, "a1", 30 * MINUTE) is None
    assert refusal_to_extend(first, "a1", HOUR).why is Why.BOOKING


def test_lost_protection_does_not_come_back_across_it():
    unprotected = replace(run("a1", {0: 8}), protection_due_until=NOW + 3 * HOUR)

    assert plan(booked_pool([], nodes(1), [unprotected])).protected_again == ["a1"]
    assert plan(booked_pool([booking({0: 8})], nodes(1), [unprotected])).protected_again == []


def test_a_job_that_lengthens_its_slice_into_it_loses_its_promise():
    runs, reservations = [run("a1", {0: 8}, slice_left=MINUTE)], [Reservation("a2", {0: 8}, NOW + 5 * MINUTE)]
    first = booked_pool([booking({0: 8})], nodes(1), runs, [job("a2", 8)], reservations=reservations)
    assert promised(plan(first)) == {"a2": NOW + 5 * MINUTE}

    decisions = plan(replace(first, waiting=[job("a2", 8, slice_s=3 * HOUR)]))

    assert (decisions.voided["a2"].why, promised(decisions)) == (Why.BOOKING, {})


def test_a_new_booking_goes_on_the_fewest_nodes_of_one_cluster_and_around_protections():
    machines = [node(0, cluster=1), *nodes(5)[1:]]
    runs = [run("a1", {1: 1}, slice_left=DAY), run("a2", {2: 8})]

    trial = place_booking(booked_pool([], machines, runs), Booking(1, "b", 28, START, END))

    assert (trial.is_sound, trial.placement) == (True, {1: 4, 2: 8, 3: 8, 4: 8})


def test_a_new_booking_is_not_sound_until_the_protections_in_its_way_are_over():
    first = booked_pool([], nodes(1), [run("a1", {0: 1}, slice_left=3 * HOUR)])

    trial = place_booking(first, Booking(1, "b", 8, START, END))

    assert (trial.is_sound, trial.ready_at) == (False, NOW + 3 * HOUR + GRACE + 2 * HANDOVER)
    assert place_booking(first, Booking(1, "b", 8, trial.ready_at, END)).is_sound


def test_no_booking_goes_where_the_engine_starts_jobs_by_itself():
    assert not place_booking(
        booked_pool([], nodes(1, bookable=False)), Booking(1, "b", 1, START, END)
    ).is_sound
