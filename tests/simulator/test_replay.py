"""The replay engine's model of a cluster, and the baseline policies."""

from dataclasses import replace
from random import Random

import pytest

from scheduling.planner import plan
from scheduling.planner.snapshot import DAY, HOUR, Account, Job, Node, Run, Settings, Snapshot
from scheduling.simulator.cluster import Cluster
from scheduling.simulator.replay import GRACE_S, RELOAD_S, replay
from scheduling.simulator.workload import Workload, WorkloadJob

AT_ONCE = Settings(patience_s=0)
WEEK = 7 * DAY


def job(name, submit_s, duration_s, gpus, slice_s=HOUR):
    return WorkloadJob(name, submit_s, duration_s, gpus, account=name[0], user=name[0], slice_s=slice_s)


def workload(*jobs, nodes=1, gpus_per_node=8, until_s=DAY, weights=None):
    return Workload(jobs, weights or {"a": 4, "b": 4}, nodes, gpus_per_node, until_s)


def spans(runs):
    return sorted((run.job.name, run.start_s, run.end_s, run.outcome) for run in runs)


def test_a_preempted_job_loses_its_grace_and_reloads():
    runs = replay(workload(job("a1", 0, 3 * HOUR, 8), job("b1", 2 * HOUR, 600, 4)), settings=AT_ONCE)

    handed_over = 2 * HOUR + GRACE_S
    assert spans(runs) == [
        ("a1", 0, handed_over, "preempted"),
        ("a1", handed_over + 600, handed_over + 600 + RELOAD_S + HOUR, "done"),
        ("b1", handed_over, handed_over + 600, "done"),
    ]


def test_a_job_whose_work_ends_within_its_grace_finishes():
    runs = replay(workload(job("a1", 0, 2 * HOUR + 30, 8), job("b1", 2 * HOUR, 600, 4)), settings=AT_ONCE)

    assert spans(runs) == [("a1", 0, 2 * HOUR + 30, "done"), ("b1", 2 * HOUR + 30, 2 * HOUR + 630, "done")]


def test_a_run_preempted_while_reloading_gets_nothing_done():
    jobs = job("a1", 0, 1000, 8, slice_s=0), job("b1", 100, 40, 8), job("b2", 250, 40, 8)
    *_, last = replay(workload(*jobs), settings=AT_ONCE)

    assert (last.job.name, last.end_s - last.start_s) == ("a1", RELOAD_S + 900)


def never_saving(*arguments, limit_s=None, **options):
    return replace(job(*arguments, **options), limit_s=limit_s, saves=False)


def test_a_job_that_never_saves_runs_to_its_end_once():
    jobs = never_saving("a1", 0, 4 * DAY, 8, limit_s=5 * DAY), job("b1", 2 * HOUR, 600, 4)
    runs = replay(workload(*jobs, until_s=WEEK), settings=AT_ONCE)

    assert spans(runs) == [("a1", 0, 4 * DAY, "done"), ("b1", 4 * DAY, 4 * DAY + 600, "done")]


def test_without_a_limit_it_can_be_preempted_after_three_days_and_starts_from_nothing():
    jobs = never_saving("a1", 0, 4 * DAY, 8), job("b1", 3 * DAY, 600, 4)
    runs = replay(workload(*jobs, until_s=3 * WEEK), settings=AT_ONCE)

    assert [(end_s - start_s, outcome) for name, start_s, end_s, outcome in spans(runs) if name == "a1"] == [
        (3 * DAY + GRACE_S, "preempted"),
        (RELOAD_S + 4 * DAY, "done"),
    ]


def test_a_spare_job_that_never_saves_has_no_protection():
    jobs = never_saving("a1", 0, 1000, 8, slice_s=0, limit_s=HOUR), job("b1", 500, 40, 8)
    *_, last = replay(workload(*jobs), settings=AT_ONCE)

    assert (last.job.name, last.end_s - last.start_s) == ("a1", RELOAD_S + 1000)


def test_weights_beyond_the_pool_share_it_in_proportion():
    jobs = [job(f"{project}{n}", 0, 9 * DAY, 1) for project in "ab" for n in range(8)]
    runs = replay(workload(*jobs, until_s=3 * DAY, weights={"a": 12, "b": 4}))

    held = {p: sum(run.end_s - run.start_s for run in runs if run.job.account == p) for p in "ab"}
    assert [each / (8 * 3 * DAY) for each in held.values()] == pytest.approx([0.75, 0.25], abs=0.01)


def test_runs_are_cut_off_at_the_end_and_later_jobs_never_start():
    runs = replay(workload(job("a1", 0, 2 * DAY, 1), job("a2", 0, DAY, 1), job("a3", DAY, 5, 1)))

    assert spans(runs) == [("a1", 0, DAY, "running"), ("a2", 0, DAY, "done")]


def test_a_run_records_the_first_promise_made_for_it():
    runs = replay(workload(job("a1", 0, 1800, 8), job("b1", 600, 60, 4)))

    assert [(run.start_s, run.promised_s) for run in runs] == [(0, None), (1800, HOUR + GRACE_S + 60)]


@pytest.mark.parametrize("policy", ["fairshare", "fifo", "quota"])
def test_a_gang_takes_whole_nodes_of_any_size(policy):
    [run] = replay(workload(job("a1", 0, 60, 11), job("b1", 0, 60, 99), nodes=4, gpus_per_node=3), policy)

    assert sorted(run.placement.values()) == [2, 3, 3, 3]


def test_fifo_starts_whatever_fits_oldest_first_and_never_preempts():
    jobs = job("a1", 0, 9000, 6, slice_s=0), job("b1", 1, 10, 8), job("b2", 2, 10, 8), job("a2", 3, 10, 2)
    runs = replay(workload(*jobs), "fifo")

    assert {run.job.name: run.start_s for run in runs} == {"a1": 0, "a2": 3, "b1": 9000, "b2": 9010}


def test_quota_holds_an_account_to_its_weight_but_lets_one_job_run():
    jobs = job("a1", 0, 100, 6), job("a2", 0, 100, 2), job("a3", 0, 100, 2), job("a4", 0, 100, 2)
    runs = replay(workload(*jobs, nodes=2), "quota")

    assert {run.job.name: run.start_s for run in runs} == {"a1": 0, "a2": 100, "a3": 100, "a4": 200}


def test_a_program_weighs_what_its_projects_do():
    jobs = [replace(job(f"x{n}", 0, DAY, 1), account=path) for n in range(8) for path in ["p/a", "q"]]
    runs = replay(workload(*jobs, until_s=60, weights={"p/a": 1, "p/b": 5, "q": 2}))

    assert sum(run.job.account == "p/a" for run in runs) == 6


def test_progress_is_reported_up_to_the_end():
    seconds = []
    replay(workload(job("a1", 5, 10, 1)), on_progress=seconds.append)

    assert seconds == [5, 15, DAY]


def test_an_unknown_policy_is_refused():
    with pytest.raises(ValueError, match="fairshare, fifo, quota"):
        replay(workload(), "lottery")


def test_hiding_the_back_of_the_queue_changes_no_run(monkeypatch):
    rng = Random(1)
    jobs = [
        job(
            f"{rng.choice('ab')}{n}",
            rng.randrange(4) * HOUR,
            rng.randrange(60, HOUR),
            rng.choice([1, 1, 8]),
            slice_s,
        )
        for n, slice_s in enumerate([0, 900, HOUR] * 80)
    ]
    hidden = replay(workload(*jobs, nodes=3))

    def decide_on_everything(cluster, policy):
        decisions = policy(cluster.snapshot())
        cluster.apply(decisions)
        return decisions

    monkeypatch.setattr(Cluster, "decide", decide_on_everything)
    assert replay(workload(*jobs, nodes=3)) == hidden


def live_cluster(**account_fields):
    running = Job(1, project=2, user=7, gpus=4, slice_s=HOUR, grace_s=60, queued_at=0)
    accounts = [Account(1, None, 8), Account(2, 1, 8, **account_fields)]
    runs = [Run(running, {0: 4}, 0, HOUR, funded=True)]
    return Cluster(Snapshot(0, Settings(), accounts, [Node(0, 0, 8, 8)], runs, waiting=[]))


def test_hours_that_a_run_gives_back_fund_as_many_spare_runs_as_they_cover():
    def job(job_id, gpus):
        return Job(job_id, project=1, user=7, gpus=gpus, slice_s=HOUR, grace_s=60, queued_at=0)

    spare = [
        Run(job(job_id, gpus), {0: gpus}, 0, 0, funded=False) for job_id, gpus in [(2, 3), (3, 2), (4, 1)]
    ]
    runs = [Run(job(1, 4), {0: 4}, 0, HOUR, funded=True), *spare]
    accounts = [Account(1, None, 8, free_balance=0)]
    cluster = Cluster(Snapshot(0, Settings(), accounts, [Node(0, 0, 10, 10)], runs, waiting=[]))
    cluster.end(1, requeue=False)

    assert {job_id: run.funded for job_id, run in cluster.runs.items()} == {2: True, 3: False, 4: True}


@pytest.mark.parametrize(
    ("now", "used"), [(DAY, 4 * DAY), (WEEK, 4 * DAY), (WEEK + HOUR, 4 * (DAY - HOUR)), (8 * DAY, 0)]
)
def test_use_is_that_of_the_last_seven_days(now, used):
    cluster = live_cluster()
    cluster.advance(DAY)
    cluster.end(1, requeue=False)
    cluster.advance(now)
    program, project = cluster.snapshot().accounts

    assert (program.used, project.used, project.used_by_member) == (used, used, {7: used})
    assert project.entitled == 8 * WEEK


def test_a_cluster_starts_from_a_live_snapshot_as_it_is():
    cluster = live_cluster(used=700, entitled=5000.0, free_balance=9 * HOUR, used_by_member={7: 700})

    assert cluster.snapshot().accounts[1] == Account(2, 1, 8, 700, 5000.0, 9 * HOUR, {7: 700})
    assert cluster.decide(plan).figures[2].held == 4


def test_a_balance_is_drawn_on_only_past_the_slice_that_was_set_aside():
    cluster = live_cluster(free_balance=9 * HOUR)
    cluster.advance(2 * HOUR)

    assert cluster.snapshot().accounts[1].free_balance == 5 * HOUR
