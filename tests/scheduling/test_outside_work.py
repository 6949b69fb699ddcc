"""Work that the portal did not start is recorded and planned around, and a watched cluster is left alone."""

from dataclasses import replace
from datetime import timedelta

import pytest

from budgets.models import LedgerEntry
from gpuportal.core import clock
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.models import User
from gpuportal.core.services import people
from metrics.series import pool_use
from scheduling.backends.submissions import Intake
from scheduling.models import Cluster, Job, OutsideRun
from scheduling.selectors.occupancy import occupancy
from scheduling.selectors.outside_use import outside_use
from scheduling.services.clusters import change_cluster
from tests.fake_cluster import outside_work, submission
from tests.lab import HOUR, MORNING, last_run, state


def govern(lab, governed):
    return change_cluster(actor=lab.director, cluster=Cluster.objects.get(), governed=governed)


def test_its_gpus_are_shown_as_taken_and_planned_around(lab, cluster):
    cluster.change_gpus("n1", range(4), outside_holder="carol (job 7)")

    job, too_large = lab.start(lab.alice, gpus=8), lab.submit(lab.bob, gpus=8)
    lab.dispatch()

    assert cluster.launches[last_run(job).key].ranks[0].node == "n2"
    assert state(too_large) == "waiting"
    found = occupancy(lab.pool)
    assert (found.held, found.outside, found.free, found.unavailable) == (8, 4, 4, 0)


def test_its_use_is_recorded_once_and_charged_to_nobody(lab, cluster):
    lab.fund_halves()
    cluster.outside = [outside_work("7", gpus=4)]
    lab.wait("1h", every="20m")
    cluster.outside = [replace(cluster.outside[0], ended_at=clock.now())]
    lab.wait("1h", every="20m")

    assert [(run.gpus, run.length_s) for run in OutsideRun.objects.all()] == [(4, HOUR)]
    assert not LedgerEntry.objects.filter(kind="charge").exists()
    plotted = pool_use(lab.pool, MORNING).outside
    assert (plotted[0], plotted[-1]) == (4, 0)


def test_work_that_vanished_while_the_portal_was_down_ends_when_last_seen(lab, cluster):
    cluster.outside = [outside_work("7")]
    lab.wait("10m")
    cluster.outside = []
    lab.wait("5h")

    assert OutsideRun.objects.get().length_s == 600


def test_an_engine_that_is_down_ends_none_of_it(lab, cluster):
    cluster.outside = [outside_work("7")]
    lab.dispatch()
    cluster.is_down = True
    lab.wait("1h")

    assert OutsideRun.objects.get().ended_at is None


def test_use_is_cut_to_the_period_and_is_someones_once_their_unix_account_is_set(lab, cluster):
    started_at = clock.now() - timedelta(days=3)
    cluster.outside = [outside_work("7", gpus=2, started_at=started_at), outside_work("8", owner="dave")]
    lab.wait("1h")
    people.change_person(actor=lab.director, person=lab.alice, unix_account="carol")

    uses = outside_use(Cluster.objects.get(), days=1)

    assert [(use.owner, use.person, use.project, use.gpu_seconds) for use in uses] == [
        ("carol", lab.alice, lab.chat, 48 * HOUR),
        ("dave", None, None, HOUR),
    ]


def test_a_watched_cluster_takes_no_job_and_is_told_nothing(lab, cluster):
    people.change_person(actor=lab.director, person=lab.alice, unix_account="carol")
    govern(lab, False)
    cluster.intake = Intake([submission("7"), submission("8", unix_account="dave")], unheld=["7", "8"])

    lab.wait("1h")

    with pytest.raises(Refused, match="only watches"):
        lab.submit(lab.alice)
    assert (Job.objects.count(), cluster.launches, cluster.held, cluster.refusals) == (0, {}, [], {})

    govern(lab, True)
    lab.dispatch()
    assert state(Job.objects.get(submission_id="7")) == "running"


def test_governing_is_not_switched_off_under_running_jobs(lab):
    lab.start(lab.alice)

    with pytest.raises(Conflict, match="still has jobs"):
        govern(lab, False)


def test_a_node_that_its_engine_has_closed_takes_nothing(lab, cluster):
    cluster.change_node("n1", closed_because="Slurm has it as DRAIN: fan")

    job = lab.start(lab.alice)

    assert cluster.launches[last_run(job).key].ranks[0].node == "n2"
    assert occupancy(lab.pool).unavailable == 8


def test_a_run_keeps_its_cpus_when_outside_work_takes_the_rest(lab, cluster):
    Cluster.objects.update(backend="slurm")
    people.change_person(actor=lab.director, person=lab.alice, unix_account="carol")
    cluster.change_node("n2", closed_because="Slurm has it as DRAIN")
    lab.start(User.objects.get(username="alice"), gpus=4)
    cluster.change_node("n1", cpus=32, outside_cpus=32)

    job = lab.submit(User.objects.get(username="alice"), gpus=2)
    lab.dispatch()

    assert state(job) == "waiting"
