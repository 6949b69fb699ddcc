"""What the dispatcher makes of clusters that have moved on since the database was backed up."""

from contextlib import contextmanager
from dataclasses import replace

import pytest
from django.db import transaction

from gpuportal.core.errors import Conflict
from scheduling.models import Job, OutsideRun
from scheduling.services import jobs, runs
from tests.fake_cluster import outside_work
from tests.lab import last_run, news, state


@pytest.fixture
def halves(lab):
    return lab.fund_halves()


@contextmanager
def forgotten_afterwards():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def test_no_key_is_given_twice(lab, halves):
    waiting = lab.submit(lab.alice)
    with forgotten_afterwards():
        forgotten = lab.start(lab.alice)
        keys = {last_run(job).key for job in (waiting, forgotten)} | {forgotten.key}

    new = lab.start(lab.bob)

    assert keys.isdisjoint({last_run(waiting).key, last_run(new).key, new.key})


def test_a_notice_that_the_database_lacks_still_makes_an_exit_with_0_a_preemption(lab, halves):
    job = lab.start(lab.bob)
    with forgotten_afterwards():
        runs.drill(actor=lab.bob, job=job)
        lab.dispatch()
        lab.cluster.exit(job)

    lab.dispatch()

    assert [run.phase for run in job.runs.order_by("number")] == ["preempted", "in_slice"]


def test_on_call_is_told_once_of_an_unknown_run_and_its_job_does_not_start_beside_it(lab, halves):
    job = lab.submit(lab.bob)
    with forgotten_afterwards():
        lab.dispatch()
        lab.cluster.outside = [replace(outside_work("7"), run_key=last_run(job).key)]

    lab.wait("4s", every="2s")

    assert (state(job), job.runs.count(), OutsideRun.objects.live().count()) == ("held", 0, 1)
    assert "It is already running, as job 7" in news(lab.bob)[-1]
    assert ["the database does not know" in text for text in news(lab.on_call)] == [True]
    with pytest.raises(Conflict, match="still running, as job 7"):
        jobs.release_job(actor=lab.bob, job=job)

    lab.cluster.outside = []
    lab.dispatch()
    assert jobs.release_job(actor=lab.bob, job=job).state == "waiting"


def test_a_known_run_that_lingers_in_its_engine_raises_no_alarm(lab, halves):
    job = lab.start(lab.bob)
    lab.cluster.exit(job)
    lab.dispatch()
    lab.cluster.outside = [replace(outside_work("7"), run_key=last_run(job).key)]

    lab.dispatch()

    assert news(lab.on_call) == []


@pytest.mark.parametrize("asks", [False, True])
def test_submitting_again_keeps_the_cluster_that_was_asked_for_and_no_other(lab, halves, asks):
    cluster = lab.pool.clusters.get()
    job = lab.start(lab.bob, cluster=cluster if asks else None)
    lab.cluster.exit(job)
    lab.dispatch()
    job = Job.objects.get(pk=job.pk)

    assert (job.cluster, jobs.resubmit_job(actor=lab.bob, job=job).cluster) == (
        cluster,
        cluster if asks else None,
    )
