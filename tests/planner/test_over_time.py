"""Cases that take many passes: hand-overs, promises, and taking turns."""

from dataclasses import replace

from scheduling.planner.decisions import Why
from scheduling.planner.snapshot import DAY, HOUR

from .builders import GRACE, HEAVY_A, LIGHT_B, MINUTE, NOW, account, job, node, nodes, pool, run
from .world import World

AB = [HEAVY_A, LIGHT_B]


def test_gpus_freed_early_wait_for_the_job_that_they_were_freed_for():
    runs = [run("a1", {0: 4}, grace_s=300), run("a2", {0: 4}, grace_s=300)]
    waiting = [job("b1", 8), job("a3", 1, funded=False, grace_s=1)]
    world = World(pool(AB, nodes(1), runs, waiting), exits_after={"a1": 10}).run_for(HOUR)

    assert [(time, start.job) for time, start in world.starts] == [(NOW + 300, "b1")]
    assert world.times_preempted() == {"a1": 1, "a2": 1}


def test_a_stream_of_small_jobs_does_not_starve_a_gang():
    runs = [run("a1", {0: 1}, slice_left=20 * MINUTE), run("a2", {1: 1}, slice_left=50 * MINUTE)]
    stream = [job(f"a{10 + n}", 1, queued_at=NOW + n * 5 * MINUTE) for n in range(24)]
    world = World(pool(AB, nodes(2), runs, [job("b1", 16)]), arrivals=stream).run_for(2 * HOUR)

    assert world.started_at("b1") == [NOW + 50 * MINUTE + GRACE]


def test_a_job_gets_its_turn_when_only_time_passes_and_the_dispatcher_restarts():
    before = World(pool(AB, nodes(1), [run("a1", {0: 8}, slice_left=HOUR)], [job("b1", 8)])).run_for(MINUTE)
    after = World(before.cluster.snapshot()).run_for(2 * HOUR)

    assert after.started_at("b1") == [NOW + HOUR + GRACE]


def test_a_half_node_job_and_a_whole_node_job_take_long_turns():
    waiting = [job("a1", 4, slice_s=5 * MINUTE), job("b1", 8, slice_s=5 * MINUTE)]
    world = World(pool([account("a", 4), account("b", 4)], nodes(1), waiting=waiting)).run_for(14 * DAY)

    assert 4 <= len(world.preemptions) <= 60
    assert 0.8 < world.gpu_seconds["a"] / world.gpu_seconds["b"] < 1.25


def test_chaining_quick_jobs_wins_no_more_than_the_share():
    chained = [job(f"a{n}", 2, user=f"member {n % 8}", slice_s=15 * MINUTE) for n in range(8 * 40)]
    steady = [job(f"b{n}", 2) for n in range(8)]
    first = pool([account("a", 8, 1), account("b", 8, 1)], nodes(2), waiting=chained + steady)
    world = World(first, takes={job.id: 15 * MINUTE for job in chained}).run_for(12 * HOUR)

    assert 7 < world.gpu_seconds["a"] / (12 * HOUR) < 9
    assert 7 < world.gpu_seconds["b"] / (12 * HOUR) < 9


def test_a_colleague_gets_a_turn_once_the_gap_is_reached():
    waiting = [job("a1", 8, user="ann", queued_at=0), job("a2", 8, user="bob")]
    first = pool([account("a", 8)], nodes(1), waiting=waiting, gap_hours=5)
    world = World(first).run_for(8 * HOUR)

    [(time, notice)] = world.preemptions
    assert 5 * HOUR <= time - NOW <= 5 * HOUR + 10 * MINUTE
    assert (notice.job, notice.reason.why) == ("a1", Why.MEMBER_USE)
    assert world.started_at("a2") == [time + GRACE]


def test_a_gang_is_not_starved_by_its_owners_later_jobs():
    stream = [job(f"a{10 + n}", 2, queued_at=NOW + n * 30 * MINUTE) for n in range(60)]
    first = pool([account("a", 8)], nodes(1), [run("a2", {0: 2}, slice_left=HOUR)], [job("a1", 8)])
    takes = dict.fromkeys(["a1", "a2", *(job.id for job in stream)], 2 * HOUR)
    world = World(first, arrivals=stream, takes=takes).run_for(30 * HOUR)

    assert world.started_at("a1")[0] < NOW + 26 * HOUR


def test_a_draining_node_empties_as_its_slices_end():
    runs = [run("a1", {0: 4}, slice_left=HOUR), run("a2", {0: 4}, slice_left=2 * HOUR)]
    world = World(pool(AB, [node(0, draining=True)], runs)).run_for(3 * HOUR)

    assert [(time, notice.job) for time, notice in world.preemptions] == [
        (NOW + HOUR, "a1"),
        (NOW + 2 * HOUR, "a2"),
    ]
    assert not world.cluster.runs


def test_a_run_turns_spare_when_its_project_has_spent_its_balance():
    first = pool([replace(LIGHT_B, free_balance=2 * HOUR)], nodes(1), waiting=[job("b1", 1)])
    world = World(first).run_for(HOUR)
    assert world.cluster.runs["b1"].funded

    assert not world.run_for(2 * HOUR).cluster.runs["b1"].funded


def two_half_nodes(light=LIGHT_B):
    runs = [run("b1", {0: 4}), run("b2", {1: 4})]
    return pool([HEAVY_A, replace(light, weight=8), account("c", 4)], nodes(2), runs, [job("a1", 8)])


def test_a_moved_run_gets_its_gap_whoever_else_wants_it():
    rival = job("c1", 4, queued_at=NOW + 1)
    world = World(two_half_nodes(), arrivals=[rival]).run_for(10 * MINUTE)

    assert world.started_at("a1") == world.started_at("b1") == [NOW + GRACE]
    assert not world.started_at("c1")


def test_a_run_is_not_moved_if_its_project_could_not_fund_the_restart():
    assert not World(two_half_nodes(replace(LIGHT_B, free_balance=HOUR))).run_for(MINUTE).preemptions
