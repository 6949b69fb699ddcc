"""The cycle itself: starts, endings, and what goes wrong around them."""

import dataclasses

import pytest
from django.db import IntegrityError, connection, transaction
from django.test.utils import CaptureQueriesContext

from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.services import people
from scheduling.backends.protocol import RunReport, RunState
from scheduling.dispatcher import cycle
from scheduling.dispatcher.lease import Lease
from scheduling.models import Cluster, Holding, Node, PoolSettings, Reservation, Run
from scheduling.monitoring import health
from scheduling.planner import snapshot as planner
from scheduling.services.repairs import nodes
from scheduling.services.saves import report_url
from tests.lab import charged, last_run, news, state


def test_a_job_is_launched_as_submitted_on_gpus_of_its_own(lab):
    lab.fund_halves()
    program = {"command": "python a.py", "working_directory": "/x", "environment": {"A": "1"}}
    first = lab.start(lab.bob, gpus=10, record_code=False, **program)
    second = lab.start(lab.alice, gpus=6)

    launch, other = (lab.cluster.launches[last_run(job).key] for job in (first, second))
    assert (launch.command, launch.working_directory) == ("python a.py", "/x")
    url = report_url(last_run(first))
    addresses = {"GPUPORTAL_SAVED_URL": url, "GPUPORTAL_RESULTS_URL": url.replace("/saved/", "/results/")}
    assert launch.environment == {"A": "1", **addresses}
    assert sorted(len(rank.gpu_uuids) for rank in launch.ranks) == [2, 8]
    assert len({uuid for each in (launch, other) for rank in each.ranks for uuid in rank.gpu_uuids}) == 16


def test_the_database_refuses_a_second_holder_of_a_gpu(lab):
    first, second = last_run(lab.start(lab.bob)), last_run(lab.start(lab.bob))
    with pytest.raises(IntegrityError), transaction.atomic():
        Holding.objects.create(run=second, gpu=first.holdings.get().gpu)


def test_a_gpu_with_somebody_elses_process_is_planned_around(lab):
    lab.cluster.change_gpus("n1", [0, 1], outside_holder="eve (pid 42)")
    job = lab.start(lab.bob, gpus=6, excluded_nodes=["n2"])
    blocked = lab.submit(lab.bob, gpus=1, excluded_nodes=["n2"])
    lab.dispatch()
    assert [holding.gpu.index for holding in last_run(job).holdings.order_by("id")] == [2, 3, 4, 5, 6, 7]
    assert state(blocked) == "waiting"

    lab.cluster.change_gpus("n1", [0, 1], outside_holder="")
    lab.dispatch()
    assert state(blocked) == "running"


def test_a_failed_job_keeps_its_exit_code_and_its_owner_is_told(lab):
    lab.fund_halves()
    job = lab.start(lab.bob)
    lab.cluster.exit(job, code=7)
    lab.dispatch()
    assert (state(job), job.exit_code) == ("failed", 7)
    assert news(lab.bob) == [f"Job #{job.pk} did not finish. It exited with code 7."]


def test_a_failed_job_is_retried_as_often_as_it_asked(lab):
    job = lab.start(lab.bob, retries=2)
    for _ in range(3):
        assert state(job) == "running"
        lab.cluster.exit(job, code=1)
        lab.wait("1m", every="20s")
    assert (state(job), job.run_count) == ("failed", 3)


def test_a_time_limit_counts_over_all_runs(lab):
    job = lab.start(lab.bob, time_limit_s=3600, retries=1)
    lab.wait("40m")
    lab.cluster.exit(job, code=1)
    lab.wait("20s", every="10s")
    lab.wait("19m")
    assert last_run(job).kill_at is None
    lab.wait("2m", every="1m")
    assert (state(job), job.note) == ("failed", "It reached its time limit of 1h.")


def test_a_job_that_fails_every_launch_backs_off_and_then_fails(lab):
    allocation, _ = lab.fund_halves()
    lab.cluster.refusal = "There is no Unix account alice."
    job = lab.submit(lab.alice, gpus=16)
    lab.wait("2s", every="1s")
    assert state(job) == "waiting"

    lab.cluster.refusal = None
    other = lab.start(lab.bob, gpus=16)
    lab.cluster.exit(other)
    lab.cluster.refusal = "There is no Unix account alice."
    lab.wait("40s", every="2s")

    assert (state(job), job.run_count, charged(allocation)) == ("failed", 3, 0)
    assert job.full_note == "It could not be run in 3 tries. There is no Unix account alice."


def test_a_gang_with_a_bad_rank_costs_nothing_and_its_retry_avoids_that_node(lab):
    lab.cluster.nodes["n3"] = dataclasses.replace(lab.cluster.nodes["n2"], name="n3")
    allocation, _ = lab.fund_halves()
    lab.cluster.broken_nodes = {"n1"}
    job = lab.submit(lab.alice, gpus=16)
    lab.wait("12s", every="2s")

    failed, retry = (lab.cluster.launches[run.key] for run in job.runs.order_by("number"))
    assert "n1" in [rank.node for rank in failed.ranks]
    assert sorted(rank.node for rank in retry.ranks) == ["n2", "n3"]
    assert (state(job), charged(allocation)) == ("running", 0)


def test_a_node_is_not_avoided_if_the_job_could_then_never_start(lab):
    lab.cluster.broken_nodes = {"n1"}
    job = lab.submit(lab.alice, gpus=16)
    lab.wait("2s", every="1s")
    lab.cluster.broken_nodes = set()
    lab.wait("10s")
    assert state(job) == "running"


def test_trust_that_is_withdrawn_while_a_job_waits_stops_its_launch(lab):
    job = lab.submit(lab.bob)
    people.change_person(actor=lab.director, person=lab.bob, is_trusted=False)
    lab.wait("2s", every="1s")
    assert lab.cluster.launches == {}
    assert "only trusted people" in last_run(job).engine_error


def test_a_cluster_that_cannot_be_reached_is_unknown_and_not_empty(lab):
    running = lab.start(lab.bob, gpus=4)
    lab.cluster.is_down = True
    waiting = lab.submit(lab.alice)
    lab.wait("1h", every="20m")
    assert (state(running), state(waiting), Cluster.objects.get().error) == (
        "running",
        "waiting",
        "No answer.",
    )

    lab.cluster.is_down = False
    lab.dispatch()
    assert (state(running), running.run_count, state(waiting)) == ("running", 1, "running")


def test_a_node_that_vanishes_is_kept_as_silent(lab):
    del lab.cluster.nodes["n2"]
    lab.dispatch()
    assert dict(Node.objects.values_list("name", "reachable")) == {"n1": True, "n2": False}


def dispatch_and_die_before_acting(lab):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cycle, "act", lambda *arguments: None)
        lab.dispatch()


def test_a_start_that_was_stored_but_not_made_is_made_by_the_next_cycle(lab):
    job = lab.submit(lab.bob)
    dispatch_and_die_before_acting(lab)
    assert lab.cluster.launches == {}
    lab.wait("4s", every="2s")
    assert (list(lab.cluster.launches), job.runs.count()) == ([last_run(job).key], 1)


def test_a_start_that_is_made_late_gets_its_whole_slice_and_pays_from_then(lab):
    allocation = lab.fund(lab.vision, 8)
    job = lab.submit(lab.bob, slice="1h")
    dispatch_and_die_before_acting(lab)
    lab.wait("40s")
    started_at = clock.now()
    lab.cluster.reports[last_run(job).key] = RunReport(RunState.RUNNING, started_at=started_at)
    lab.wait("10s", every="2s")
    lab.cluster.exit(job)
    lab.dispatch()
    assert (clock.seconds_between(started_at, last_run(job).slice_ends_at), charged(allocation)) == (3600, 10)


def test_a_run_that_has_yet_to_begin_has_all_of_its_slice_ahead(lab):
    lab.configure(min_slice_s=60, start_deadline_s=600, patience_s=0)
    lab.fund_halves()
    slow = lab.submit(lab.alice, gpus=16, slice="1m", resumable=True)
    dispatch_and_die_before_acting(lab)
    lab.cluster.reports[last_run(slow).key] = RunReport(RunState.STARTING)
    lab.submit(lab.bob, gpus=8)
    lab.wait("3m", every="30s")
    assert not last_run(slow).stop

    lab.cluster.reports[last_run(slow).key] = RunReport(RunState.RUNNING, started_at=clock.now())
    lab.wait("50s", every="10s")
    assert not last_run(slow).stop
    lab.wait("20s", every="10s")
    assert last_run(slow).stop == "preemption"


@pytest.fixture
def pulling(lab):
    lab.configure(start_deadline_s=120)
    allocation = lab.fund(lab.vision, 8)
    job = lab.submit(lab.bob)
    dispatch_and_die_before_acting(lab)
    report = RunReport(RunState.STARTING, error='Pulling image "large:1"', is_progressing=True)
    lab.cluster.reports[last_run(job).key] = report
    lab.wait("20m", every="5m")
    return job, allocation


def test_a_pull_is_awaited_past_the_start_deadline_and_costs_nothing(lab, pulling):
    job, allocation = pulling

    lab.cluster.reports[last_run(job).key] = RunReport(RunState.RUNNING, started_at=clock.now())
    lab.wait("10s", every="5s")
    lab.cluster.exit(job)
    lab.dispatch()

    assert (state(job), job.runs.count(), charged(allocation)) == ("finished", 1, 10)


def test_a_time_limit_counts_from_when_the_run_begins(lab):
    job = lab.submit(lab.bob, time_limit_s=10)
    dispatch_and_die_before_acting(lab)
    lab.cluster.reports[last_run(job).key] = RunReport(RunState.STARTING)
    lab.wait("1m", every="20s")
    assert last_run(job).stop == ""

    lab.cluster.reports[last_run(job).key] = RunReport(RunState.RUNNING, started_at=clock.now())
    lab.wait("12s", every="4s")

    assert last_run(job).stop == "time_limit"


def test_a_pull_is_not_awaited_for_ever(lab, pulling):
    job, _ = pulling

    lab.wait("40m", every="10m")

    assert (last_run(job).stop, last_run(job).error) == ("failed_start", "It had not started after 1h.")


def test_what_a_start_waits_for_is_told_to_those_who_may_see_the_command(lab, pulling, client, api):
    job, _ = pulling

    for person, is_told in ((lab.bob, True), (lab.alice, False)):
        client.force_login(person)
        assert ("Pulling image" in client.get(job.get_absolute_url()).text) == is_told
        assert ("Pulling image" in api(person).get(f"/api/v1/jobs/{job.pk}/runs/").text) == is_told


def test_a_start_that_was_stored_before_a_long_outage_is_refunded_and_made_afresh(lab):
    allocation = lab.fund(lab.vision, 8)
    job = lab.submit(lab.bob)
    dispatch_and_die_before_acting(lab)
    lab.wait("3h")
    lab.wait("10s", every="2s")
    assert list(job.runs.order_by("number").values_list("outcome", flat=True)) == ["failed_to_start", ""]
    assert charged(allocation) == 0


def test_a_notice_that_was_stored_but_not_sent_still_gives_the_whole_grace(lab):
    lab.fund_halves()
    victim = lab.start(lab.bob, gpus=16)
    lab.submit(lab.alice, gpus=8)
    lab.sleep("1h")
    dispatch_and_die_before_acting(lab)
    lab.wait("10m")
    lab.wait("59s")
    assert state(victim) == "running"
    lab.wait("1s")
    assert state(victim) == "waiting"


def test_one_run_that_raises_does_not_hold_up_the_others(lab, monkeypatch):
    bad, good = lab.submit(lab.bob, command="bad"), lab.submit(lab.bob)
    start = lab.cluster.start
    monkeypatch.setattr(
        lab.cluster, "start", lambda launch: 1 / 0 if launch.command == "bad" else start(launch)
    )
    lab.dispatch()
    assert list(lab.cluster.launches) == [last_run(good).key]
    assert not last_run(bad).launched


def test_one_dispatcher_at_a_time_holds_a_pool(lab):
    other = Lease.take(lab.pool.pk)
    job = lab.submit(lab.bob)
    lab.dispatch()
    assert state(job) == "waiting"
    assert other.release(), "it is told to go round again"
    lab.dispatch()
    assert state(job) == "running"


def test_a_dispatcher_that_froze_past_its_lease_decides_nothing(lab, monkeypatch):
    job, observe = lab.submit(lab.bob), cycle.observe

    def freeze_and_be_replaced(pool_id):
        lab.sleep("31s")
        assert Lease.take(pool_id)
        return observe(pool_id)

    monkeypatch.setattr(cycle, "observe", freeze_and_be_replaced)
    lab.dispatch()
    assert state(job) == "waiting"


def test_a_dispatcher_that_froze_after_deciding_and_was_replaced_does_not_act(lab, monkeypatch):
    act = cycle.act

    def freeze_and_be_replaced(*arguments):
        lab.sleep("31s")
        assert Lease.take(lab.pool.pk)
        act(*arguments)

    lab.submit(lab.bob)
    monkeypatch.setattr(cycle, "act", freeze_and_be_replaced)
    lab.dispatch()
    assert (Run.objects.count(), lab.cluster.launches) == (1, {})


def test_health_follows_the_heartbeat_and_every_pools_cycle(lab):
    assert "not running" in health.problems()[0]
    health.beat()
    assert health.problems() == []
    lab.sleep("1m")
    health.beat()
    assert "h100 has not been dispatched" in health.problems()[0]


def test_a_full_cycle_makes_the_same_queries_whatever_the_load_and_history(lab):
    def queries_of_a_quiet_cycle():
        lab.wait("4s", every="2s")
        lab.sleep("2s")
        with CaptureQueriesContext(connection) as queries:
            lab.full_cycle()
        return len(queries)

    def add_work(count):
        for _ in range(count):
            lab.cluster.exit(lab.start(lab.alice))
        for _ in range(count):
            lab.start(lab.alice)
            lab.start(lab.bob)
            lab.submit(lab.sam, gpus=16)

    lab.fund_halves()
    add_work(1)
    few = queries_of_a_quiet_cycle()
    add_work(6)
    assert queries_of_a_quiet_cycle() == few == {"sqlite": 69, "postgresql": 70}[connection.vendor]
    assert Run.objects.live().count() == 14


def test_all_that_the_planner_needs_back_is_stored():
    def names(fields):
        return {field.name for field in fields}

    assert names(dataclasses.fields(planner.Reservation)) <= names(Reservation._meta.fields)
    assert PoolSettings().for_planner() == planner.Settings()


def test_a_node_that_failed_a_job_is_tried_again_when_there_is_no_other(lab):
    lab.cluster.broken_nodes = {"n1", "n2"}
    job = lab.submit(lab.bob)
    lab.wait("2s", every="1s")
    lab.cluster.broken_nodes = set()
    job.refresh_from_db()
    nodes.drain_node(
        actor=lab.on_call, node=Node.objects.exclude(name__in=job.avoided_nodes).get(), reason="Fan"
    )
    lab.wait("9m")
    assert state(job) == "waiting"
    lab.wait("1m")
    assert state(job) == "running"


def test_a_node_that_failed_a_job_is_not_avoided_if_the_others_are_closed(lab):
    nodes.drain_node(actor=lab.on_call, node=Node.objects.get(name="n2"), reason="Fan")
    lab.cluster.broken_nodes = {"n1"}
    job = lab.submit(lab.bob)
    lab.wait("2s", every="1s")
    lab.cluster.broken_nodes = set()

    lab.wait("1m", every="10s")

    assert (state(job), job.runs.count()) == ("running", 2)


def test_a_pool_may_have_several_clusters_and_no_job_spans_them(lab):
    lab.add_cluster("second")
    with pytest.raises(Refused, match="has 16 GPUs"):
        lab.submit(lab.bob, gpus=24)
    first, second = (last_run(lab.start(lab.bob, gpus=16)) for _ in range(2))
    assert first.cluster != second.cluster
