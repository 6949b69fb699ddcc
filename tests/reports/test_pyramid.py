"""The lab has 16 GPUs, and its clock starts at 09:00 on Monday 1 March."""

from datetime import UTC, date, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from budgets.accounting.periods import Period
from budgets.services.accounts import move_account
from gpuportal.core import clock
from metrics.models import RunActivity, RunningTotal
from metrics.pyramid import causes, totals
from metrics.pyramid.job_uses import notable_jobs
from metrics.pyramid.report import Report, period_between
from metrics.telemetry.holders import GpuHolder, Tenancy
from metrics.telemetry.tally import Tally
from scheduling.models import Node
from scheduling.sacct.reading import PastRun
from scheduling.services import jobs
from scheduling.services.past import past_use
from scheduling.services.repairs import maintenance, nodes
from tests.fake_cluster import outside_work
from tests.lab import HOUR, MORNING, last_run

MONDAY = date(2027, 3, 1)


def report(lab, account=None, first=MONDAY, last=None, **options):
    return Report(lab.pool, account, period_between(first, last), **options)


def hours(amounts):
    return {name: amount / HOUR for name, amount in amounts.items()}


def owed_and_delivered(lab):
    return {
        str(each.account): (each.owed / HOUR, each.delivered / HOUR)
        for each in report(lab).figures.deliveries
    }


def from_scratch(lab, **period):
    RunningTotal.objects.all().delete()
    return report(lab, **period).figures


def test_every_installed_hour_is_in_one_part(lab):
    lab.fund_halves()
    lab.cluster.outside = [outside_work("7", gpus=1)]
    lab.cluster.change_gpus("n2", [7], healthy=False)
    lab.dispatch()
    for drained_by_the_fault in Node.objects.exclude(drained_at=None):
        nodes.resume_node(actor=lab.on_call, node=drained_by_the_fault, repaired=False)
    funded = lab.start(lab.alice, 4)
    lab.start(lab.bob, 2, funded=False)
    lab.wait("2h")
    RunActivity.objects.create(
        run=last_run(funded), day=MONDAY, busy_gpu_seconds=5 * HOUR, idle_gpu_seconds=HOUR
    )

    figures = report(lab).figures
    assert figures.installed == 32 * HOUR
    assert hours(figures.parts) == {"Funded": 8, "Spare": 4, "Outside work": 2, "Empty": 16, "Down": 2}
    assert hours(figures.held_parts) == {"Busy": 5, "Idle": 1, "Unknown": 8}
    assert [level.percent for level in report(lab).levels] == pytest.approx(
        [93.75, 100 * 14 / 30, 100, 100 * 5 / 14]
    )
    own = report(lab, lab.language).figures
    assert hours(own.parts) == {"Funded": 8, "Spare": 0, "Held by others": 6, "Empty": 16, "Down": 2}
    idlest = notable_jobs(report(lab))[0]
    assert (idlest.job, idlest.idle, idlest.unknown) == (funded, HOUR, 2 * HOUR)


def test_no_samples_is_unknown_and_samples_never_count_for_more_than_was_held(lab):
    run = last_run(lab.start(lab.alice, 1))
    lab.wait("1h")
    assert report(lab).figures.utilization is None
    RunActivity.objects.create(run=run, day=MONDAY, busy_gpu_seconds=HOUR - 10, idle_gpu_seconds=40)
    assert report(lab).figures.held_parts == {"Busy": HOUR - 10, "Idle": 10, "Unknown": 0}


def test_a_draining_nodes_gpus_are_down_only_once_they_are_let_go(lab):
    lab.fund_halves()
    job = lab.start(lab.alice, 6, "4h")
    node = Node.objects.get(pk=last_run(job).placement[0][0])
    nodes.drain_node(actor=lab.on_call, node=node, reason="Fan")
    lab.dispatch()
    lab.wait("1h")
    lab.cluster.exit(job)
    lab.wait("1h")
    [use] = causes.nodes_down(report(lab))
    assert (use.node, use.held, use.down_by_cause["drained"], use.empty) == (node, 6 * HOUR, 10 * HOUR, 0)
    assert [outage.reason for outage in causes.outages(report(lab))] == ["Fan"]


def test_maintenance_and_silence_are_down_but_a_node_that_is_taken_away_is_not_installed(lab):
    window = {"starts_at": MORNING, "ends_at": MORNING + timedelta(hours=1), "reason": "Power"}
    maintenance.plan_maintenance(actor=lab.on_call, pool=lab.pool, nodes=["n1"], **window)
    lab.cluster.change_node("n2", reachable=False)
    lab.dispatch()
    del lab.cluster.nodes["n2"]
    lab.wait("1h")
    lab.cluster.is_down = True
    lab.wait("2h", every="1h")
    assert hours(report(lab).figures.parts) == {"Funded": 0, "Spare": 0, "Empty": 16, "Down": 16}
    why = [
        {cause for cause, amount in use.down_by_cause.items() if amount}
        for use in causes.nodes_down(report(lab))
    ]
    assert why == [{"maintenance"}, {"unreachable"}]


def test_only_a_funded_job_that_could_start_is_owed_and_never_more_than_the_weight(lab):
    lab.fund(lab.language, 8), lab.fund(lab.chat, 4), lab.fund(lab.vision, 8)
    lab.start(lab.bob, 16, "8h")
    job = lab.submit(lab.alice, 6)
    for change in (
        lambda: None,
        lambda: jobs.hold_job(actor=lab.alice, job=job),
        lambda: jobs.release_job(actor=lab.alice, job=job),
        lambda: jobs.change_job(actor=lab.alice, job=job, funded=False),
    ):
        change()
        lab.dispatch()
        lab.wait("1h")
    assert owed_and_delivered(lab) == {"language": (12, 0), "language/chat": (8, 0), "vision": (32, 64)}
    assert report(lab).figures.impact == 80
    assert causes.deliveries(report(lab))[0].account == lab.language


def test_a_job_that_no_cycle_saw_was_still_owed(lab):
    lab.fund_halves()
    lab.dispatch()
    job = lab.submit(lab.bob, 2)
    lab.sleep("1h")
    jobs.cancel_job(actor=lab.bob, job=job)
    lab.wait("2h", every="1h")
    assert owed_and_delivered(lab) == {"vision": (2, 0)}
    assert report(lab).figures.empty_while_waiting == 2 * HOUR


def test_a_move_in_the_tree_leaves_what_was_owed_and_delivered_where_it_was(lab):
    lab.fund(lab.language, 8), lab.fund(lab.vision, 4)
    lab.start(lab.bob, 2)
    lab.wait("1h")
    move_account(actor=lab.director, account=lab.vision, parent=lab.language)
    lab.dispatch()
    lab.wait("2h")
    assert owed_and_delivered(lab) == {"language": (4, 4), "language/vision": (6, 6)}


def test_waits_and_preemptions(lab):
    lab.fund_halves()
    lab.start(lab.bob, 16, "1h")
    waiting = lab.submit(lab.alice, 8)
    lab.dispatch()
    assert [(size.gpus, size.started, size.still_waiting) for size in report(lab).waits] == [
        ("5–8", 0, 1),
        ("9–31", 1, 0),
    ]
    lab.wait("1h")
    lab.wait("1m")
    lab.wait("9m")
    lab.cluster.exit(waiting)
    lab.dispatch()

    [size] = report(lab, lab.chat).waits
    assert (size.started, size.mean_s, size.half_within, size.still_waiting) == (1, HOUR + 60, "2h", 0)
    spent = report(lab).preemptions
    assert (spent.count, spent.grace, spent.lost, spent.mean_wait_to_resume_s) == (1, 16 * 60, 16 * HOUR, 540)


def test_days_are_cut_in_the_portals_time_zone(lab, settings, time_machine):
    lab.dispatch()
    time_machine.move_to(datetime(2027, 3, 16, tzinfo=UTC), tick=False)
    spring = {"first": date(2027, 3, 13), "last": date(2027, 3, 14)}
    assert [day.installed / 16 / HOUR for day in report(lab, **spring).trend] == [24, 24]
    settings.TIME_ZONE = "America/New_York"
    assert [day.installed / 16 / HOUR for day in report(lab, **spring).trend] == [24, 23]


def test_a_loss_that_is_learnt_late_corrects_the_days_already_summed(lab):
    lab.fund_halves()
    job = lab.start(lab.bob, 2, "8h")
    lab.sleep("1h")
    lab.cluster.lose(job)
    lab.cluster.is_down = True
    lab.wait("2d")
    assert report(lab, last=MONDAY).figures.funded == 30 * HOUR
    lab.cluster.is_down = False
    lab.dispatch()
    figures = report(lab, last=MONDAY).figures
    assert (figures.funded, figures.refunded, figures.spare) == (0, 2 * HOUR, 0)
    assert figures == from_scratch(lab, last=MONDAY)


def test_late_samples_and_a_late_end_of_outside_work_correct_them_too(lab):
    lab.cluster.outside = [outside_work("7", gpus=4)]
    run = last_run(lab.start(lab.bob))
    lab.wait("2d")
    assert report(lab).figures.outside == 4 * 48 * HOUR

    tally, start = Tally(), clock.to_seconds(MORNING)
    tally.add(Tenancy(holder=GpuHolder("run", run.pk), start=start, end=start + HOUR), start + 60, 90)
    tally.save()
    assert report(lab).figures.busy == 30
    lab.cluster.outside = [
        outside_work("7", gpus=4, started_at=MORNING, ended_at=MORNING + timedelta(hours=1))
    ]
    lab.dispatch()
    assert report(lab).figures.outside == 4 * HOUR


def import_a_day(lab, days_ago):
    start = clock.start_of(MONDAY - timedelta(days=days_ago))
    past = PastRun("7", "7", "carol", "", 4, ("n1",), 1, start, start, start + timedelta(days=1), None)
    past_use.import_past_use(actor=None, cluster=lab.pool.clusters.get(), runs=[past])


def test_imported_use_fills_the_time_before_the_portal_but_says_nothing_of_health(lab):
    lab.dispatch()
    lab.wait("1d")
    before = {"first": MONDAY - timedelta(days=9), "last": MONDAY - timedelta(days=1)}
    assert report(lab, **before).figures.installed == 0
    import_a_day(lab, 2)

    figures = report(lab, **before).figures
    assert hours(figures.parts) == {"Funded": 0, "Spare": 0, "Outside work": 96, "Empty": 672, "Down": 0}
    assert (figures.availability, figures.occupancy) == (None, 12.5)
    assert report(lab, lab.vision, **before).figures.outside == 0
    lab.bob.unix_account = "carol"
    lab.bob.save()
    theirs = report(lab, lab.vision, **before)
    assert theirs.figures.outside == sum(use.held for use in notable_jobs(theirs)) == 96 * HOUR


def test_a_past_that_is_not_summed_yet_is_refused_rather_than_shown_in_part(lab):
    import_a_day(lab, 10)
    with pytest.raises(totals.StillSumming):
        report(lab, patience_s=0)
    totals.roll_up(lab.pool)
    assert report(lab, first=date(2027, 1, 1), patience_s=0).figures.outside == 96 * HOUR


def test_a_day_that_was_revised_while_it_was_being_summed_is_not_stored(lab, monkeypatch):
    lab.dispatch()
    lab.sleep("1d")
    sum_day = totals.sum_day

    def overtaken(pool, day):
        stale = sum_day(pool, day)
        import_a_day(lab, 0)
        totals.roll_up(pool, for_s=0)
        return stale

    with monkeypatch.context() as patch:
        patch.setattr(totals, "sum_day", overtaken)
        totals.roll_up(lab.pool)
    assert report(lab).figures.outside == 96 * HOUR


def test_a_long_period_takes_the_queries_of_a_short_one_and_its_trend_adds_up(lab):
    lab.start(lab.bob, 3)
    lab.wait("40d")
    totals.roll_up(lab.pool)
    counts = []
    for period in (period_between(), Period(date(2026, 4, 11), date(2027, 4, 10))):
        with CaptureQueriesContext(connection) as queries:
            made = Report(lab.pool, None, period)
        counts.append(len(queries))
    assert counts[0] == counts[1]
    assert (made.step, len(made.trend)) == ("month", 13)
    assert sum(step.held for step in made.trend) == made.figures.held == 3 * 40 * 24 * HOUR
