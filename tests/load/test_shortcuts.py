"""What spares a large lab from reading everything must give the answers that reading everything would."""

import random
from itertools import pairwise

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from budgets.accounting.timeline import Span, Timeline
from budgets.models import FundedInterval
from budgets.selectors.balances import balance_of
from budgets.services import accounts
from gpuportal.core import clock
from gpuportal.core.clock import from_seconds, to_seconds
from gpuportal.core.errors import Refused
from metrics import tasks
from metrics.intervals import Grid, Stretches
from metrics.pyramid.report import Report, period_between
from scheduling.services import jobs
from tests.fake_cluster import node
from tests.lab import HOUR, MORNING, days


def run_for(lab, user, gpus, duration):
    job = lab.start(user, gpus, "5m")
    lab.wait(duration)
    jobs.cancel_job(actor=user, job=job)
    lab.dispatch()
    lab.wait("2m")
    lab.dispatch()


def use_below(account, allocation):
    start, end = to_seconds(allocation.starts_at), to_seconds(min(allocation.ends_at, clock.now()))
    intervals = FundedInterval.objects.filter(lineage__contains=f"/{account.pk}/")
    spans = (
        Span(to_seconds(each.starts_at), to_seconds(each.ends_at or clock.now()), each.gpus)
        for each in intervals
    )
    return Timeline(spans).area(start, end)


def test_a_groups_use_is_that_of_the_intervals_below_it_across_periods_and_moves(lab):
    other = lab.add_account("other", lab.root, manager=lab.outsider)
    first, second = (
        lab.fund(lab.language, 6, period=days(1)),
        lab.fund(lab.language, 6, period=days(9, after=1)),
    )
    budgets = [first, second, lab.fund(other, 4, period=days(10))]
    lab.fund(lab.chat, 3, period=days(10))
    lab.fund(lab.speech, 3, period=days(9, after=1))

    def check():
        used = [balance_of(each).used for each in budgets]
        assert used == [use_below(each.account, each) for each in budgets]
        return used

    run_for(lab, lab.alice, 2, "1h")
    lab.start(lab.alice, 1)
    assert check()[0] >= 2 * HOUR
    lab.wait("1d")
    run_for(lab, lab.sam, 2, "1h")
    lab.start(lab.sam, 3)
    lab.wait("1h")
    assert check()[2] == 0
    accounts.move_account(actor=lab.director, account=lab.speech, parent=other)
    lab.wait("1h")
    assert check()[2] == 3 * HOUR


def test_the_database_sums_each_step_as_a_timeline_does(lab):
    allocation, chance, now = lab.fund(lab.vision, 8), random.Random(1), to_seconds(MORNING)
    starts = [now - chance.randrange(3 * HOUR) for _ in range(60)]
    spans = [
        Span(start, min(now, start + chance.choice([0, 7, 60, 5000])), chance.randint(1, 8))
        for start in starts
    ]
    FundedInterval.objects.bulk_create(
        FundedInterval(
            allocation=allocation,
            run_id=number,
            user=lab.bob,
            gpus=span.level,
            starts_at=from_seconds(span.start),
            ends_at=None if span.end == now else from_seconds(span.end),
            slice_ends_at=MORNING,
            grace_s=0,
        )
        for number, span in enumerate(spans)
    )
    for grid in (Grid(now - 2 * HOUR - 17, now - 31), Grid(now - 9 * HOUR, now)):
        expected = [Timeline(spans).area(*step) for step in pairwise(grid.times)]
        assert Stretches(FundedInterval.objects.all()).gpu_seconds(grid) == expected
    FundedInterval.objects.all().delete()  # the books are checked after each test, and these had no runs


def test_a_report_has_today_as_the_worker_last_summed_it(lab):
    def funded():
        return Report(lab.pool, None, period_between()).figures.funded

    lab.fund(lab.vision, 8)
    lab.start(lab.bob)
    lab.wait("1h")
    tasks.report()
    lab.wait("1m")
    assert funded() == HOUR
    lab.wait("4m")  # the worker is down
    assert funded() == HOUR + 300


def test_a_pools_plot_is_drawn_once_for_all_readers(lab, browse):
    lab.start(lab.bob)
    lab.sleep("1h")
    first = browse(lab.alice).get("/pools/h100/plot/").content
    lab.sleep("20s")
    assert browse(lab.bob).get("/pools/h100/plot/").content == first
    lab.sleep("10s")
    assert browse(lab.bob).get("/pools/h100/plot/").content != first


def test_a_submission_reads_all_nodes_only_if_the_first_few_will_not_do(lab, cluster):
    cluster.nodes["n3"] = node("n3", labels=frozenset({"fast"}))
    lab.dispatch()

    def reads_all(**options):
        with CaptureQueriesContext(connection) as queries:
            lab.submit(lab.bob, **options)
        return any('FROM "scheduling_node"' in each["sql"] and "LIMIT" not in each["sql"] for each in queries)

    assert not reads_all(gpus=1)
    assert reads_all(gpus=1, labels=["fast"])
    with pytest.raises(Refused, match="has 24 GPUs"):
        lab.submit(lab.bob, gpus=25)


def test_a_long_inbox_comes_in_pages_and_is_counted_whole(lab, browse):
    for _ in range(27):
        lab.ask(lab.bob, lab.vision, hours=1)
    director = browse(lab.director)
    last_page = director.get("/requests/?inbox_page=2")
    assert (len(last_page.context["inbox"]), last_page.context["inbox_size"]()) == (2, 27)
    assert len(director.get("/").context["manager"]["inbox"]) == 12


def test_the_home_page_links_to_the_allocations_that_it_leaves_out(lab, browse):
    director = browse(lab.director)
    for _ in range(12):
        lab.fund(lab.vision, 1)
    assert "See all allocations" not in director.get("/").text

    lab.fund(lab.vision, 1)
    home = director.get("/")
    assert len(home.context["balances"]) == 12
    assert '<a href="/allocations/">See all allocations</a>' in home.text


def test_a_submission_makes_few_queries(lab, django_assert_max_num_queries):
    with django_assert_max_num_queries(11):
        jobs.submit_job(
            actor=lab.bob, project=lab.vision, pool=lab.pool, gpus=1, slice_s=HOUR, command="train"
        )
