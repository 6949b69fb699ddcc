import random
from dataclasses import replace

import pytest

from scheduling.planner import plan
from scheduling.planner.snapshot import HOUR, Account, Job, Node, Reservation, Run, Settings, Snapshot
from scheduling.simulator.forecasting import forecast as forecast_module
from scheduling.simulator.forecasting.changes import Change, Funding
from scheduling.simulator.forecasting.forecast import LOOK_AHEAD_S, forecast
from scheduling.simulator.forecasting.work_left import guess_work_left

NOW = 1_000_000
VISION, SPEECH = 1, 2


def job(job_id, *, project=VISION, gpus=8, slice_s=HOUR, grace_s=60, **fields):
    return Job(job_id, project, project, gpus, slice_s, grace_s, NOW - 1000 + job_id, **fields)


def run(of, *, node=0, age=0, **fields):
    return Run(of, {node: of.gpus}, NOW - age, NOW - age + of.slice_s, funded=True, **fields)


def node(node_id, gpus=8, **fields):
    return Node(node_id, cluster=0, gpus=gpus, installed_gpus=gpus, **fields)


def pool(*, waiting, runs=(), nodes=None, accounts=None, **fields):
    accounts = accounts or [Account(VISION, None, weight=4), Account(SPEECH, None, weight=4)]
    return Snapshot(NOW, Settings(), accounts, nodes or [node(0)], runs, waiting, **fields)


def lasting(seconds):
    """A guess that every job has this long to go."""
    return lambda snapshot: dict.fromkeys(
        [each.id for each in snapshot.waiting] + [each.job.id for each in snapshot.runs], seconds
    )


def waits(snapshot, **options):
    return {job_id: start - NOW for job_id, start in forecast(snapshot, **options).starts.items()}


def test_an_empty_queue_has_no_starts():
    assert waits(pool(waiting=[], runs=[run(job(1))])) == {}


def test_a_job_that_fits_starts_now():
    assert waits(pool(waiting=[job(1)])) == {1: 0}


def test_jobs_follow_one_another():
    snapshot = pool(waiting=[job(1), job(2), job(3)])
    assert waits(snapshot, guess=lasting(1000)) == {1: 0, 2: 1000, 3: 2000}


def test_a_job_that_names_its_gpus_per_node_waits_for_as_many_nodes():
    waiting = [job(2, gpus=4, gpus_per_node=2), job(3, gpus=4)]
    snapshot = pool(nodes=[node(0), node(1)], runs=[run(job(1))], waiting=waiting)
    assert waits(snapshot, guess=lasting(1000)) == {2: 1000, 3: 0}


def test_a_job_within_its_share_starts_after_the_grace_of_the_run_in_its_way():
    snapshot = pool(runs=[run(job(1), age=2 * HOUR)], waiting=[job(2, project=SPEECH, gpus=4)])
    assert waits(snapshot) == {2: 60}


def test_a_tiny_pool_is_forecast_to_the_second():
    short = {"gpus": 4, "slice_s": 20, "grace_s": 5}
    accounts = [Account(VISION, None, weight=1), Account(SPEECH, None, weight=4)]
    snapshot = pool(
        nodes=[node(0, gpus=4)],
        accounts=accounts,
        runs=[run(job(1, **short), age=8)],
        waiting=[job(2, project=SPEECH, **short)],
    )
    assert waits(snapshot, guess=lasting(300)) == {2: 12 + 5}


def test_a_run_that_spends_its_balance_turns_spare_and_yields():
    accounts = [Account(VISION, None, weight=8, free_balance=8 * 100), Account(SPEECH, None, weight=1)]
    snapshot = pool(accounts=accounts, runs=[run(job(1), age=2 * HOUR)], waiting=[job(2, project=SPEECH)])
    assert waits(snapshot, guess=lasting(9 * HOUR)) == {2: 100 + 60}


@pytest.mark.parametrize("trouble", [{"draining": True}, {"reachable": False}])
def test_nothing_starts_on_a_node_out_of_service(trouble):
    outlook = forecast(pool(nodes=[node(0, **trouble)], runs=[run(job(1))], waiting=[job(2)]))
    assert outlook.starts == {}
    assert outlook.looked_until == NOW + LOOK_AHEAD_S


def test_a_stuck_run_is_not_waited_for():
    assert waits(pool(runs=[run(job(1), age=2 * HOUR, kill_at=NOW - 600)], waiting=[job(2)])) == {}


def test_a_run_with_its_notice_leaves_when_its_grace_ends():
    leaving = run(job(1, resumable=False), age=2 * HOUR, kill_at=NOW + 40)
    assert waits(pool(runs=[leaving], waiting=[job(2)])) == {2: 40}


def test_a_job_larger_than_the_pool_holds_up_no_other():
    assert waits(pool(waiting=[job(1, gpus=16), job(2)])) == {2: 0}


def test_an_estimate_is_never_later_than_the_promise_however_few_the_passes(monkeypatch):
    monkeypatch.setattr(forecast_module, "MOST_ENTRIES", 1)
    promise = Reservation(2, {0: 8}, promised_at=NOW + HOUR + 120)
    snapshot = pool(runs=[run(job(1))], waiting=[job(2, project=SPEECH)], reservations=[promise])
    assert forecast(snapshot, guess=lasting(9 * HOUR)).starts[2] <= promise.promised_at


def test_a_draft_gets_the_same_answer_alone_and_is_not_looked_past():
    draft = replace(job(0, project=SPEECH), queued_at=NOW)
    snapshot = pool(runs=[run(job(1))], waiting=[job(2), job(3), draft])
    alone, together = forecast(snapshot, only=0), forecast(snapshot)
    assert alone.starts == {0: together.starts[0]}
    assert alone.looked_until < together.looked_until


def test_a_long_queue_gets_a_bounded_number_of_passes(monkeypatch):
    passes = []
    monkeypatch.setattr(forecast_module, "MOST_ENTRIES", 10_000)
    monkeypatch.setattr(forecast_module, "plan", lambda each, **kw: passes.append(each) or plan(each, **kw))
    outlook = forecast(pool(waiting=[job(job_id) for job_id in range(500)]))
    assert 1 < len(passes) <= 2 * 10_000 // 500
    assert 1 < len(outlook.starts) < 500
    assert outlook.looked_until in {each.now for each in passes}
    assert outlook.looked_until < NOW + LOOK_AHEAD_S


def random_pool(seed):
    pick = random.Random(seed).choice
    accounts = [
        Account(project, None, pick([0, 2, 8]), used=pick([0, 10**6]), free_balance=pick([None, -5, 9000]))
        for project in (VISION, SPEECH)
    ]
    nodes = [
        node(n, draining=pick([False] * 4 + [True]), reachable=pick([True] * 4 + [False])) for n in range(3)
    ]
    jobs = [
        job(
            job_id,
            project=pick([VISION, SPEECH]),
            gpus=pick([1, 2, 8] if job_id < 3 else [1, 2, 8, 16, 64]),
            slice_s=pick([20, 900, 8 * HOUR]),
            grace_s=pick([0, 5, 300]),
            funded=pick([True, True, False]),
            resumable=pick([True, False]),
        )
        for job_id in range(12)
    ]
    runs = [
        run(jobs[n], node=n, age=pick([0, 30, 9 * HOUR]), kill_at=pick([None, None, NOW - 1]))
        for n in range(3)
    ]
    return pool(accounts=accounts, nodes=nodes, runs=runs, waiting=jobs[3:])


@pytest.mark.parametrize("seed", range(30))
def test_any_pool_gets_the_same_forecast_twice_and_it_agrees_with_the_planner(seed):
    snapshot = random_pool(seed)
    outlook, decisions = forecast(snapshot), plan(snapshot)

    assert outlook == forecast(snapshot)
    assert outlook.starts.keys() <= {each.id for each in snapshot.waiting}
    assert all(start >= NOW for start in outlook.starts.values())
    assert all(outlook.starts[job_id] <= latest for job_id, latest in outlook.latest.items())
    assert all(outlook.starts[start.job] == NOW for start in decisions.starts)
    assert all(outlook.latest[promise.job] <= promise.promised_at for promise in decisions.reservations)


def test_the_longer_a_job_has_gone_on_the_longer_it_is_taken_to_go_on():
    resumed = replace(job(3), queued_at=NOW - 5 * HOUR, requeued_at=NOW - HOUR)
    runs = [run(job(1), age=10), run(job(2), age=HOUR), run(resumed, age=10)]
    guesses = guess_work_left(pool(waiting=[job(4, slice_s=300), replace(resumed, id=5)]))
    for each in runs:
        guesses |= guess_work_left(pool(runs=[each], waiting=[]))
    assert guesses == {1: 900 - 10, 2: 2 * HOUR, 3: 10 * HOUR, 4: 300, 5: 8 * HOUR}


def test_the_more_runs_there_are_the_sooner_one_is_likely_to_end():
    runs = [run(job(job_id, gpus=2, slice_s=8 * HOUR)) for job_id in range(4)]
    assert waits(pool(runs=runs, waiting=[job(9, gpus=2)])) == {9: HOUR}


def range_of(job_id, snapshot, *changes, **options):
    outlook = forecast(snapshot, changes, **options)
    return tuple(
        times[job_id] - NOW if job_id in times else None for times in (outlook.starts, outlook.latest)
    )


def test_a_job_that_fits_has_no_range():
    assert range_of(1, pool(waiting=[job(1)])) == (0, 0)


def test_nothing_bounds_a_wait_behind_a_run_that_neither_yields_nor_has_a_limit():
    assert range_of(2, pool(runs=[run(job(1), age=2 * HOUR)], waiting=[job(2)])) == (4 * HOUR, None)


def test_the_time_limits_of_the_jobs_ahead_add_up_to_the_latest_start():
    limited = {"limit_s": HOUR, "grace_s": 0}
    snapshot = pool(runs=[run(job(1, **limited))], waiting=[job(2, **limited), job(3)])
    assert range_of(3, snapshot) == (30 * 60, 2 * HOUR + 60)


def test_a_job_that_reaches_its_time_limit_does_not_come_back():
    at_its_limit = run(job(1, limit_s=HOUR), age=HOUR, kill_at=NOW + 60)
    assert range_of(2, pool(runs=[at_its_limit], waiting=[job(2)])) == (60, 90)


def test_an_uninterrupted_run_loses_its_protection_when_its_hours_run_out():
    accounts = [Account(VISION, None, weight=8, free_balance=8 * 100), Account(SPEECH, None, weight=1)]
    uninterrupted = run(job(1, slice_s=72 * HOUR, covered_s=HOUR), age=2 * HOUR)
    snapshot = pool(accounts=accounts, runs=[uninterrupted], waiting=[job(2, project=SPEECH)])
    assert range_of(2, snapshot) == (100 + 60, 100 + 60 + 30)


def test_hours_that_lapse_end_a_protection_too():
    accounts = [Account(VISION, None, weight=8, free_balance=10**9), Account(SPEECH, None, weight=1)]
    uninterrupted = run(job(1, slice_s=72 * HOUR, covered_s=HOUR), age=2 * HOUR)
    snapshot = pool(accounts=accounts, runs=[uninterrupted], waiting=[job(2, project=SPEECH)])
    lapse = Change(NOW + HOUR, weights={VISION: 0}, funding={VISION: Funding(begun=0, at_most=0)})
    assert range_of(2, snapshot, lapse) == (HOUR + 60, HOUR + 90)


def test_a_spare_run_whose_allocation_begins_first_no_longer_yields_to_any_funded_job():
    accounts = [Account(project, None, weight=0, free_balance=0) for project in (VISION, SPEECH)]
    spare = Run(job(1), {0: 8}, NOW - 5 * HOUR, NOW - 5 * HOUR, funded=False)
    snapshot = pool(accounts=accounts, runs=[spare], waiting=[job(2, project=SPEECH)])
    hours = Funding(begun=10**9, at_most=10**9)
    theirs = Change(NOW + 600, weights={VISION: 100}, funding={VISION: hours})
    own = Change(NOW + HOUR, weights={SPEECH: 1}, funding={SPEECH: hours})
    assert range_of(2, snapshot, own)[0] == HOUR + 60
    assert range_of(2, snapshot, theirs, own)[0] == 10 * HOUR
