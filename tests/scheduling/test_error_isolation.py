"""An error over one job or one cluster never stops the rest."""

from dataclasses import replace

import pytest
from django.db import OperationalError

from metrics.telemetry import ingestion
from scheduling.dispatcher import acting, deciding, recording
from scheduling.dispatcher.settling import runs as settling
from scheduling.models import Cluster, Job
from scheduling.services import jobs
from tests.fake_cluster import FakeCluster, node
from tests.lab import charged, last_run, news, state


@pytest.fixture
def break_for(monkeypatch):
    """`break_for(module, name, when)` makes that function do its work, and then raise."""

    def break_function(module, name, when, error=ZeroDivisionError):
        function = getattr(module, name)

        def broken(*arguments, **options):
            result = function(*arguments, **options)
            if when(*arguments):
                raise error("a secret")
            return result

        monkeypatch.setattr(module, name, broken)

    return break_function


def test_a_run_that_cannot_be_ended_frees_its_gpus_and_its_job_waits_for_its_owner(lab, break_for):
    chat, vision = lab.fund_halves()
    bad, good = lab.start(lab.bob, gpus=8), lab.start(lab.alice, gpus=8)
    following = lab.submit(lab.alice, gpus=16)
    break_for(settling, "end_run", lambda run, *_: run.job == bad)
    lab.sleep("10m")
    lab.cluster.exit(bad)
    lab.cluster.exit(good)
    lab.wait("4s", every="2s")

    assert [state(job) for job in (bad, good, following)] == ["held", "finished", "running"]
    assert charged(vision) == charged(chat) == 8 * 600
    assert news(lab.bob) == [f"{bad} is on hold. {bad.note}"]
    assert "error in ending run 1" in bad.note
    (alert,) = news(lab.on_call)
    assert f"could not end Run 1 of job #{bad.pk}" in alert
    assert "secret" not in alert


def test_a_job_whose_start_cannot_be_stored_costs_nothing_and_is_tried_a_few_times(lab, break_for):
    _, vision = lab.fund_halves()
    bad, good = lab.submit(lab.bob), lab.submit(lab.alice)
    break_for(recording, "start_charging", lambda project_funds, run: run.job == bad)
    lab.dispatch()
    assert (state(bad), state(good)) == ("waiting", "running")
    lab.wait("20m", every="10m")
    assert (state(bad), bad.runs.count(), charged(vision)) == ("held", 0, 0)
    assert len(news(lab.on_call)) == 1


def test_a_job_that_was_put_on_hold_runs_once_the_bug_is_gone(lab, break_for):
    lab.configure(start_attempts=1)
    job, is_broken = lab.submit(lab.bob), True
    break_for(recording, "_create_run", lambda *_: is_broken)
    lab.dispatch()
    is_broken = False
    jobs.release_job(actor=lab.bob, job=job)
    lab.dispatch()
    assert (state(job), last_run(job).number) == ("running", 1)


def test_jobs_that_the_planner_chokes_on_are_found_and_the_others_start(lab, break_for):
    queue = [lab.submit(lab.bob) for _ in range(7)]
    break_for(deciding, "plan", lambda snapshot: any(job.id == queue[2].pk for job in snapshot.waiting))
    Job.objects.filter(pk=queue[5].pk).update(labels=[["not a label"]])
    lab.dispatch()
    assert [place for place, job in enumerate(queue) if state(job) != "running"] == [2, 5]
    assert "met an error" in queue[2].note


def test_a_run_that_the_planner_chokes_on_keeps_its_gpus_and_the_other_node_is_used(lab, break_for):
    bad = lab.start(lab.bob, gpus=4)
    break_for(deciding, "plan", lambda snapshot: any(run.job.id == bad.pk for run in snapshot.runs))
    first, second = (lab.submit(lab.alice, gpus=8) for _ in range(2))
    lab.dispatch()
    assert [state(job) for job in (bad, first, second)] == ["running", "running", "waiting"]
    assert f"could not plan around {bad}" in news(lab.on_call)[0]

    lab.cluster.exit(bad)
    lab.dispatch()
    assert state(second) == "running"


def test_a_planner_that_fails_whoever_waits_blames_nobody(lab, break_for):
    job = lab.submit(lab.bob)
    break_for(deciding, "plan", lambda snapshot: True)
    with pytest.raises(ZeroDivisionError):
        lab.dispatch()
    assert (state(job), job.not_before) == ("waiting", None)


def test_a_run_that_cannot_be_followed_goes_on_and_so_do_the_others(lab, break_for):
    bad, good = (lab.start(lab.bob, time_limit_s=3600) for _ in range(2))
    break_for(settling, "_follow", lambda run, *_: run.job == bad)
    lab.wait("59m")
    lab.wait("3m", every="1m")
    assert (state(bad), state(good)) == ("running", "failed")


def test_no_job_is_blamed_when_the_database_goes_away(lab, break_for):
    job = lab.start(lab.bob)
    lab.cluster.exit(job)
    break_for(settling, "end_run", lambda *_: True, OperationalError)
    with pytest.raises(OperationalError):
        lab.dispatch()
    assert (state(job), news(lab.on_call)) == ("running", [])


@pytest.fixture
def second(lab, monkeypatch):
    """A second cluster in the pool, with a backend of its own."""
    lab.add_cluster("second")
    backend = FakeCluster()
    for module in ("observing", "acting"):
        monkeypatch.setattr(
            f"scheduling.dispatcher.{module}.backend_of",
            lambda cluster: backend if cluster.name == "second" else lab.cluster,
        )
    return backend


def test_a_cluster_whose_answer_cannot_be_stored_is_unknown_and_the_other_is_used(lab, second):
    running = lab.start(lab.bob, gpus=16, cluster=Cluster.objects.get(name="h100"))
    lab.cluster.nodes["n3"] = replace(node("n3"), cpus=-1)
    lab.cluster.reports.clear()
    job = lab.start(lab.bob, gpus=16)

    assert (state(running), list(second.launches)) == ("running", [last_run(job).key])
    assert Cluster.objects.get(name="h100").error == "Its answer could not be stored."
    del lab.cluster.nodes["n3"]
    lab.dispatch()
    assert Cluster.objects.get(name="h100").error == ""


def test_a_cluster_that_cannot_be_given_orders_does_not_keep_the_other_from_its_own(lab, second, break_for):
    break_for(acting, "backend_of", lambda cluster: cluster.name == "h100")
    for _ in range(2):
        lab.submit(lab.bob, gpus=16)
    lab.dispatch()
    assert (len(lab.cluster.launches), len(second.launches)) == (0, 1)


def test_an_error_over_the_samples_of_one_cluster_is_raised_after_the_others_turn(lab, break_for):
    lab.add_cluster("second")
    seen = []
    break_for(ingestion, "_waiting", lambda cluster: seen.append(cluster.name) or len(seen) == 1)
    with pytest.raises(ExceptionGroup) as raised:
        ingestion.digest()
    assert sorted(seen) == ["h100", "second"]
    assert raised.group_contains(ZeroDivisionError, match=f"Over {seen[0]}")
