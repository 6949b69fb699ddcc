"""What is refunded, and that a refund leaves the past as it was."""

from importlib import import_module
from itertools import permutations

import pytest
from django.apps import apps

from budgets.accounting.weights import effective_weight
from budgets.models import Allocation, FundedInterval, Revision
from gpuportal.core import clock
from scheduling.explanations.run_history import summarise_runs
from scheduling.jobs.lifecycle import give_notice
from scheduling.models import Run
from scheduling.monitoring.reconciliation import differences_in
from scheduling.services import jobs, runs
from tests.fake_cluster import node
from tests.lab import HOUR, charged, last_run, state

Stop = Run.Stop
CAUSES = [stop for stop in Stop if stop != Stop.FAILED_START]
ENDINGS = {
    "is killed": lambda cluster, job: None,
    "saves and leaves": lambda cluster, job: cluster.exit(job),
    "finishes": lambda cluster, job: cluster.exit(job, wrote_done_file=True),
    "fails": lambda cluster, job: cluster.exit(job, 1, noticed=False, saved=False),
    "is lost": lambda cluster, job: cluster.lose(job),
}


def stop_now(lab, job):
    runs.emergency_stop(actor=lab.on_call, job=job, reason="Fire.", at_once=True)
    lab.dispatch()
    lab.dispatch()


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_emergency_stop_or_a_replacement_is_refunded_in_every_order_of_two_causes(lab, cluster, ending):
    """The slices end in the grace, between the two causes."""
    refunding = {Stop.EMERGENCY, Stop.REPLACEMENT}
    orders = [order for order in permutations(CAUSES, 2) if refunding & {*order}]
    orders += [(Stop.EMERGENCY,), (Stop.REPLACEMENT,), (Stop.DRILL, Stop.CANCEL)]
    cluster.nodes["n1"] = node("n1", 32)
    lab.fund(lab.vision, 8)
    started = {order: lab.submit(lab.bob, grace_s=120, resumable=True) for order in orders}
    lab.dispatch()
    lab.dispatch()
    lab.sleep("3590s")
    first_runs = {order: last_run(job) for order, job in started.items()}

    for turn in (0, 1):
        for order, job in started.items():
            for stop in order[turn : turn + 1]:
                give_notice(last_run(job), stop)
        lab.dispatch()
        lab.sleep("20s")
    for job in started.values():
        ENDINGS[ending](cluster, job)
    lab.wait("2m")

    costs = {
        order: story.charged
        for order, story in zip(orders, summarise_runs([*first_runs.values()]), strict=True)
    }
    assert [order for order, cost in costs.items() if cost] == [(Stop.DRILL, Stop.CANCEL)]
    assert list(differences_in(lab.pool)) == []


def test_an_emergency_stop_is_refunded_though_the_owner_cancels_in_its_grace(lab):
    hours = lab.fund(lab.vision, 8)
    job = lab.start(lab.bob, gpus=8, slice="8h")
    lab.wait("4h")

    runs.emergency_stop(actor=lab.on_call, job=job, reason="Fire.")
    lab.dispatch()
    jobs.cancel_job(actor=lab.bob, job=job)
    lab.wait("5m")

    assert (state(job), charged(hours)) == ("cancelled", 0)


def test_a_run_that_had_finished_before_its_emergency_stop_pays(lab, cluster):
    hours = lab.fund(lab.vision, 8)
    job = lab.start(lab.bob)
    lab.sleep("30m")
    cluster.exit(job)
    lab.sleep("1m")

    stop_now(lab, job)

    assert (state(job), charged(hours)) == ("finished", HOUR // 2)


def test_a_refund_gives_a_spent_allocation_weight_again_but_not_for_the_past(lab):
    hours = lab.fund(lab.vision, 8)
    job = lab.start(lab.bob, gpus=8, slice="8h")
    lab.wait("1h")
    Allocation.objects.filter(pk=hours.pk).update(spent_at=clock.now())
    lab.wait("1h")

    stop_now(lab, job)

    weight, now = effective_weight([Allocation.objects.get(pk=hours.pk)]), clock.to_seconds(clock.now())
    assert [weight.at(now - ago_s) for ago_s in (HOUR + 1, HOUR, 1, 0)] == [8, 0, 0, 8]


def test_an_upgrade_finds_refunded_time_in_the_ledger(lab, cluster):
    lab.fund(lab.vision, 8)
    stopped, lost, late = (lab.start(lab.bob, gpus=gpus, slice="8h", retries=0) for gpus in (1, 2, 4))
    lab.wait("1h")
    stop_now(lab, stopped)
    cluster.lose(lost)
    cluster.exit(late)
    cluster.is_down = True
    lab.wait("1h")
    cluster.is_down = False
    lab.dispatch()
    lab.sleep("2d")
    FundedInterval.objects.update(refunded_until=None)

    import_module("budgets.migrations.0003_refunded_time").restore_refunded_time(apps, None)

    assert [each.refunded for each in FundedInterval.objects.order_by("gpus", "id")[:2]] == [HOUR, 2 * HOUR]
    assert FundedInterval.objects.get(gpus=4).refunded == 0
    assert Revision.objects.get().day == last_run(stopped).started_at.date()
