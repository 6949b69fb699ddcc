from dataclasses import replace

import pytest

from scheduling.planner.snapshot import DAY, HOUR
from scheduling.simulator.figures import measure
from scheduling.simulator.figures.scorecard import scorecard
from scheduling.simulator.workload import SimulatedRun, Workload, WorkloadJob


def job(name, *, at=0, lasts=1000, gpus=8, account="lab/vision", user="ada", slice_s=HOUR):
    return WorkloadJob(name, at, lasts, gpus, account, user, slice_s)


def run(of, start, end=None, outcome="done", *, node=0, promised=None):
    placement = {node + n: min(8, of.gpus - 8 * n) for n in range(-(-of.gpus // 8))}
    return SimulatedRun(of, start, end or start + of.duration_s, placement, outcome, promised)


def measured(runs, *, unstarted=(), weights=None, nodes=1, until=10_000):
    jobs = [*dict.fromkeys(each.job for each in runs), *unstarted]
    return measure(Workload(jobs, weights or {"lab/vision": 4, "lab/speech": 4}, nodes, 8, until), runs)


TRAIN = job("train", lasts=5000, slice_s=600)
TUNE = job("tune", at=1000, gpus=4, account="lab/speech", user="bo")
YIELDS, TAKES_OVER, RESUMES = run(TRAIN, 0, 1060, "preempted"), run(TUNE, 1060), run(TRAIN, 2060, 6180)


def test_a_preemption_worked_out_by_hand():
    result = measured([YIELDS, TAKES_OVER, RESUMES])
    held = 8 * 1060 + 4 * 1000 + 8 * 4120

    assert result.figures.broken_rules == 0
    assert result.figures.occupancy_pct == round(100 * held / (8 * 6180), 2)
    assert result.figures.overhead_pct == round(100 * 8 * (60 + 120) / held, 2)
    assert [(each.account, each.weight, each.owed, each.delivered) for each in result.deliveries] == [
        ("lab", 8, 8 * 6180, held),
        ("lab/speech", 4, 4 * 1060, 4 * 1000),
        ("lab/vision", 4, 4 * 6180, 8 * 5180),
    ]
    assert result.figures.delivered_pct == round(100 * (6180 + 1000) / (6180 + 1060), 2)
    assert result.figures.worst_account_pct == result.figures.occupancy_pct
    assert (result.figures.preemptions, result.figures.jobs_done) == (1, 2)


def test_work_that_is_thrown_away_is_neither_goodput_nor_delivered():
    script = replace(job("script", lasts=4 * DAY), saves=False)
    tune, cut = replace(TUNE, submit_s=3 * DAY), 3 * DAY + 60
    end = cut + 1000 + 120 + 4 * DAY
    runs = [run(script, 0, cut, "preempted"), run(tune, cut), run(script, cut + 1000, end)]
    result = measured(runs, weights={"lab/vision": 8, "lab/speech": 4}, until=8 * DAY)
    figures, held = result.figures, 8 * end - 4 * 1000

    assert (figures.broken_rules, figures.most_restarts) == (0, 1)
    assert figures.thrown_away_pct == round(100 * 8 * 3 * DAY / held, 2)
    assert figures.overhead_pct == round(100 * 8 * (60 + 120) / held, 2)
    assert figures.goodput_pct == round(100 * (8 * 4 * DAY + 4 * 1000) / (8 * end), 2)
    assert result.deliveries[-1].delivered == 8 * (4 * DAY + 60 + 120)
    verdicts = {figure.key: score.meets_goal for figure, [score] in scorecard({"fairshare": result})}
    judged = ("occupancy_pct", "goodput_pct", "thrown_away_pct", "most_restarts")
    assert [verdicts[key] for key in judged] == [None, False, False, True]


@pytest.mark.parametrize("limit_s", [6000, 10, None])
def test_a_job_that_never_saves_may_get_no_notice_before_its_limit(limit_s):
    script = replace(TRAIN, saves=False, limit_s=limit_s)
    faults = measured([replace(YIELDS, job=script), TAKES_OVER]).faults
    assert faults == ["Job train gets its notice inside its protection."]


def test_a_job_that_never_saves_cannot_resume():
    spare = replace(TRAIN, saves=False, slice_s=0)
    faults = measured([replace(YIELDS, job=spare), TAKES_OVER, replace(RESUMES, job=spare)]).faults
    assert faults == ["Job train is done after 4000 s of work, of 5000 s."]


def test_a_job_that_never_saves_is_quick_by_its_slice_and_not_by_its_limit():
    test = replace(job("test", gpus=1, slice_s=900), saves=False, limit_s=DAY)
    assert measured([run(test, 7)]).figures.quick_wait_p90_s == 7


def test_a_late_catch_up_counts_overall_but_not_on_the_day():
    first, second = (job(name, lasts=DAY, gpus=4) for name in ("first", "second"))
    figures = measured([run(first, DAY), run(second, DAY)], until=2 * DAY).figures
    assert (figures.delivered_pct, figures.delivered_daily_pct) == (100, 50)


def test_spare_jobs_fill_the_cluster_but_are_owed_nothing():
    result = measured([run(job("spare", slice_s=0), 0)])
    assert result.figures.occupancy_pct == 100
    assert result.figures.delivered_pct is None
    assert result.deliveries == []


def test_a_person_has_one_quick_job_at_a_time():
    first, second = (job(name, at=at, gpus=1, slice_s=900) for name, at in [("first", 0), ("second", 5)])
    assert measured([run(first, 7), run(second, 5000)]).figures.quick_wait_p90_s == 7


def test_a_wait_beyond_the_share_does_not_count_as_within_it():
    within, beyond = job("within", gpus=4), job("beyond", at=10, gpus=4)
    assert measured([run(within, 30), run(beyond, 5000)]).figures.within_share_wait_p99_s == 30


def test_a_large_job_beyond_the_weight_counts_if_it_is_the_only_ask():
    early, late = job("early", gpus=32), job("late", at=5000, gpus=32)
    figures = measured([run(early, 400, promised=500), run(late, 5900)], nodes=4).figures
    assert (figures.large_wait_max_s, figures.long_large_waits_promised_pct) == (900, 50)


def test_waits_by_size_count_a_job_that_never_started_up_to_the_end():
    sizes = measured(
        [run(job("small", gpus=1), 20)], unstarted=[job("large", at=4000, gpus=64)]
    ).waits_by_size
    assert [(size.gpus, size.p50_s, size.never_started) for size in sizes] == [("1", 20, 0), ("64+", 6000, 1)]


@pytest.mark.parametrize(
    ("runs", "fault"),
    [
        ([run(TRAIN, 0), run(TUNE, 1000)], "Node n0 is overbooked."),
        ([run(TRAIN, 0, node=2)], "Node n2 is not in the cluster."),
        ([run(TUNE, 999)], "Job tune runs at a time when it cannot."),
        ([replace(RESUMES, end_s=7060, placement={0: 4, 1: 4})], "not placed whole on the fewest nodes."),
        ([run(TRAIN, 401, 1060, "preempted"), TAKES_OVER], "Job train gets its notice inside its slice."),
        ([run(TUNE, 1060, promised=1059)], "Job tune starts after its promise."),
        ([YIELDS, TAKES_OVER, replace(RESUMES, end_s=6181)], "is done after 5001 s of work, of 5000 s."),
        ([run(TUNE, 1000, 10_000, "running")], "Job tune runs on with no work left."),
        ([run(TUNE, 1000, 1500, "running")], "Job tune stops without an outcome."),
        ([run(TUNE, 1000, 1500), run(TUNE, 2000, 2620)], "comes back without having been preempted."),
        ([YIELDS, run(TUNE, 1181)], "Job train is preempted for nobody."),
    ],
)
def test_a_broken_rule_is_found(runs, fault):
    [found] = measured(runs, nodes=2).faults
    assert found.endswith(fault)


def test_the_scorecard_judges_only_figures_that_have_a_goal_and_a_case():
    rows = scorecard({"fairshare": measured([YIELDS, TAKES_OVER, RESUMES])})
    scores = {figure.key: (figure.goal, *score) for figure, [score] in rows}
    assert scores["broken_rules"] == ("0", "0", True)
    assert scores["occupancy_pct"] == ("≥ 99%", "91.91%", False)
    assert scores["goodput_pct"] == ("≥ 98%", "89%", None)
    assert scores["large_wait_max_s"] == ("≤ 1h", "no cases", None)
    assert scores["preemptions"] == ("", "1", None)
