"""A cycle that finds nothing new and nothing due is skipped. tests/skipped_cycles.py checks each such one."""

import random
from contextlib import suppress
from datetime import timedelta

import pytest
from django.contrib.auth.models import update_last_login
from django.db import transaction

from budgets.locking import lock_pool
from budgets.models import VersionStep, version_of
from budgets.selectors.previews import preview
from budgets.services import accounts
from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.models import AuditEvent
from gpuportal.core.services import people
from metrics.parking import flagging
from scheduling.dispatcher import cycle
from scheduling.jobs.variables import review_variables
from scheduling.models import Demand, Gpu, Job, Node, Plan
from scheduling.monitoring import health
from scheduling.services import jobs, pools, saves
from scheduling.services.repairs import faults, maintenance, nodes
from tests.lab import HOUR, MORNING, days, last_run, state


def come_to_rest(lab):
    for _ in range(3):
        lab.dispatch()


def was_planned(lab):
    """Whether the next cycle is a full one."""
    Plan.objects.update(figures=[])
    lab.dispatch()
    return bool(Plan.objects.get().figures)


@pytest.fixture
def running(lab):
    """A job in a pool that rests, with another waiting behind it."""
    lab.skipped_cycles.skip_for_real()
    lab.fund_halves()
    job = lab.start(lab.bob, gpus=16)
    lab.submit(lab.alice, gpus=8)
    come_to_rest(lab)
    return job


def test_a_skipped_cycle_makes_few_queries(lab, running, django_assert_num_queries):
    lab.sleep("2s")
    with django_assert_num_queries(8):
        lab.dispatch()


def test_a_full_cycle_runs_at_the_start_of_each_minute(lab, running):
    full_at = []
    for second in range(10, 190, 10):
        lab.sleep("10s")
        full_at += [second] * was_planned(lab)
    assert full_at == [60, 120, 180]


def test_a_pool_that_rests_is_known_to_be_dispatched(lab, running):
    lab.wait("58s")
    health.beat()
    assert health.stalls() == []
    assert lab.pool.clusters.get().observed_at == clock.now()


CHANGES = {
    "a submission": lambda lab, job: lab.submit(lab.sam),
    "a cancellation": lambda lab, job: jobs.cancel_job(actor=lab.bob, job=job),
    "a grant": lambda lab, job: lab.fund(lab.vision, 1, period=days(1, after=40)),
    "a setting": lambda lab, job: lab.configure(quick_max_gpus=1),
    "a first save": lambda lab, job: saves.note_save(token=last_run(job).save_token),
    "a drain": lambda lab, job: nodes.drain_node(
        actor=lab.on_call, node=Node.objects.first(), reason="Fans."
    ),
    "a member leaves": lambda lab, job: accounts.remove_member(
        actor=lab.director, account=lab.chat, user=lab.alice
    ),
    "a person is shut out": lambda lab, job: people.change_person(
        actor=lab.director, person=lab.alice, is_active=False
    ),
    "a run ends": lambda lab, job: lab.cluster.exit(job),
    "a node goes down": lambda lab, job: lab.cluster.change_node("n1", reachable=False),
    "the cluster goes silent": lambda lab, job: setattr(lab.cluster, "is_down", True),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_ends_the_rest(lab, running, change):
    assert not was_planned(lab)
    CHANGES[change](lab, running)
    assert was_planned(lab)


@pytest.mark.parametrize("by_s", [-HOUR, 20])
def test_a_clock_that_is_set_during_a_rest_is_noticed(lab, running, by_s):
    lab.set_clock(by_s=by_s)
    lab.dispatch()
    assert AuditEvent.objects.filter(action="pool.clock_step").count() == 1
    assert last_run(running).started_at == MORNING + timedelta(seconds=by_s)


def test_a_time_limit_in_the_middle_of_a_minute_is_kept_to_the_second(lab):
    lab.skipped_cycles.skip_for_real()
    job = lab.start(lab.bob, time_limit_s=83)
    lab.wait("90s", every="1s")
    assert last_run(job).noticed_at == MORNING + timedelta(seconds=83)


def test_an_order_that_failed_is_sent_again_in_the_next_cycle(lab, monkeypatch):
    lab.skipped_cycles.skip_for_real()
    job = lab.submit(lab.bob)
    with monkeypatch.context() as patch:
        patch.setattr(lab.cluster, "start", lambda launch: 1 / 0)
        come_to_rest(lab)
    lab.dispatch()
    assert (state(job), list(lab.cluster.launches)) == ("running", [last_run(job).key])


@pytest.mark.parametrize("seed", range(3))
def test_no_skipped_cycle_would_have_changed_anything(lab, seed):
    chance = random.Random(seed)
    lab.configure(min_slice_s=10)
    lab.fund(lab.language, 8)
    lab.fund(lab.chat, 8)
    lab.fund(lab.vision, hours=0.3)  # which runs out on the way

    def submit():
        lab.submit(
            chance.choice([lab.alice, lab.bob, lab.sam]),
            gpus=chance.choice([1, 4, 8, 16]),
            slice=chance.choice(["17s", "45s", "70s", None]),
            grace_s=chance.choice([5, 13]),
            time_limit_s=chance.choice([31, 77, 150]),
        )

    def end(how):
        if launched := list(Job.objects.filter(runs__ended_at=None, runs__launched=True).order_by("id")):
            how(chance.choice(launched))

    def plan_a_window():
        starts_at = clock.now() + timedelta(seconds=chance.randint(20, 90))
        window = {"starts_at": starts_at, "ends_at": starts_at + timedelta(seconds=25), "reason": "Power"}
        with suppress(Refused):
            maintenance.plan_maintenance(actor=lab.on_call, pool=lab.pool, **window)

    happenings = [*[submit] * 5, lambda: end(lab.cluster.exit), lambda: end(lab.cluster.lose), plan_a_window]
    for _ in range(3):
        submit()
    for _ in range(10):
        chance.choice(happenings)()
        if chance.random() < 0.4:
            lab.submit(
                lab.sam, 0, cpus=chance.choice([1, 40]), grace_s=7, time_limit_s=chance.choice([19, 64])
            )
        lab.wait("24s", every="3s")

    assert lab.skipped_cycles.count > 10


def test_the_version_rises_with_a_change_and_with_nothing_else(lab, running):
    before = version_of(lab.pool.pk)

    lab.wait("3m", every="30s")
    update_last_login(None, lab.alice)
    flagging.review_all()
    assert preview(lambda: lab.fund(lab.vision, 1, period=days(1, after=40)), pool=lab.pool)
    with transaction.atomic():
        lock_pool(lab.pool.pk)
        transaction.set_rollback(True)
    assert version_of(lab.pool.pk) == before

    lab.submit(lab.sam)
    assert version_of(lab.pool.pk) == before + 1
    lab.dispatch()
    assert version_of(lab.pool.pk) >= before + 1
    assert VersionStep.objects.count() == 1


def test_a_pool_rests_during_an_outage_once_on_call_has_been_told(lab, running):
    lab.cluster.is_down = True
    lab.wait("5m", every="1m")
    before = version_of(lab.pool.pk)
    lab.wait("4m", every="30s")
    assert version_of(lab.pool.pk) == before
    assert not was_planned(lab)


def test_only_the_first_report_of_a_fault_raises_the_version(lab, running):
    versions = [version_of(lab.pool.pk)]
    for _ in range(3):
        faults.report_fault(gpu=Gpu.objects.first(), faults=[faults.LOST], at=clock.now())
        versions.append(version_of(lab.pool.pk))
    assert versions[0] < versions[1] == versions[3]


def test_a_job_whose_variables_can_be_read_again_starts_at_once(lab):
    job = lab.submit(lab.bob, environment={"A": "b"})
    Job.objects.update(wait_kind="variables")
    come_to_rest(lab)
    review_variables(Job.objects.all())
    lab.dispatch()
    assert state(job) == "running"


def test_a_job_that_came_and_went_during_a_skipped_cycle_counts_as_demand(lab, running, monkeypatch):
    observe = cycle.observe

    def slowly(pool_id):
        job = lab.submit(lab.alice)
        lab.sleep("3s")
        jobs.cancel_job(actor=lab.alice, job=job)
        return observe(pool_id)

    lab.sleep("2s")
    with monkeypatch.context() as patch:
        patch.setattr(cycle, "observe", slowly)
        assert not was_planned(lab)
    lab.wait("2s")

    demand = Demand.objects.get(job__state="cancelled")
    assert (demand.starts_at - MORNING, demand.ends_at - MORNING) == (
        timedelta(seconds=2),
        timedelta(seconds=5),
    )


def test_a_change_in_one_pool_leaves_another_at_rest(lab, running):
    other = pools.create_pool(actor=lab.director, name="a100", gpus=8)
    before = version_of(other.pk)
    lab.submit(lab.sam)
    lab.dispatch()
    assert version_of(other.pk) == before
