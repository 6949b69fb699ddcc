import pytest

from gpuportal import client
from gpuportal.client.logs import LogChunk, lines_of
from scheduling.models import Job
from scheduling.services import runs


def end(lab, job, code=0):
    lab.cluster.exit(job, code)
    lab.dispatch()


def preempt_and_resume(lab, job):
    runs.drill(actor=job.owner, job=job)
    lab.dispatch()
    end(lab, job, 143)
    lab.wait("2m", every="1m")


def test_waiting_goes_through_a_preemption_and_a_restart(lab, portal, wire, pauses, caplog):
    stored = lab.start(lab.alice)
    job = portal.get_job(stored.pk)
    down, up = (lambda: setattr(wire, "is_down", True)), (lambda: setattr(wire, "is_down", False))
    pauses.steps = [lambda: preempt_and_resume(lab, stored), *[down] * 50, up, lambda: end(lab, stored)]

    assert job.wait() is job
    assert (job.state, [run.exit_code for run in job.runs()]) == ("finished", [143, 0])
    assert caplog.text.count("Trying again") == 1


def test_a_long_wait_asks_seldom_and_ends_at_its_timeout(portal, wire, pauses):
    job, wire.is_down = portal.submit("fit"), True

    with pytest.raises(TimeoutError, match="could not be asked about after 3600 s"):
        job.wait(3600)

    assert sum(pauses.lengths) == pytest.approx(3600)
    assert (pauses.lengths[0] <= 0.5, max(pauses.lengths) <= 10, len(pauses.lengths) < 500) == (True,) * 3


def test_a_job_that_did_not_finish_is_raised_unless_that_is_turned_off(lab, portal):
    end(lab, stored := lab.start(lab.alice), 3)
    job = portal.get_job(stored.pk)

    with pytest.raises(client.JobFailed, match=f"Job {job.id} failed. It exited with code 3.") as failure:
        job.wait()
    assert (failure.value.jobs, job.wait(check=False).exit_code) == ([job], 3)


def test_a_sweep_gives_each_job_as_it_ends_and_is_one_call_to_ask_about(lab, portal, wire, pauses):
    sweep = portal.sweep("fit", {"N": range(3)})
    lab.wait("2s", every="1s")
    first, second, third = Job.objects.order_by("id")
    wire.calls.clear()
    with pytest.raises(client.TimedOut):
        sweep.wait(2)
    assert set(wire.calls) == {f"GET sweeps/{sweep.id}/"}

    pauses.steps = [lambda: end(lab, third), lambda: end(lab, first, 1), lambda: end(lab, second)]
    assert [job.name for job in sweep.as_completed()] == ["N=2", "N=0", "N=1"]
    with pytest.raises(client.JobFailed, match="1 of the 3 jobs") as failure:
        sweep.wait()
    assert [job.id for job in failure.value.jobs] == [first.pk]


def test_a_log_is_followed_across_runs_and_loses_nothing_while_its_cluster_is_away(lab, portal, pauses):
    def go_on_unseen():
        lab.cluster.log = "one\ntwo\nthr"
        preempt_and_resume(lab, stored)
        lab.cluster.is_down = True

    stored, lab.cluster.log = lab.start(lab.alice), "one\ntw"
    job = portal.get_job(stored.pk)
    pauses.steps = [go_on_unseen, lambda: setattr(lab.cluster, "is_down", False), lambda: end(lab, stored)]

    assert list(job.logs(follow=True)) == ["one", "two", "thr"] * 2
    assert (job.succeeded, len(list(job.logs())), len(list(job.logs(run=2)))) == (True, 6, 3)
    with pytest.raises(client.NotFound, match="has had runs 1 to 2"):
        job.logs(run=3)


def test_what_is_no_longer_kept_of_a_log_is_said():
    chunks = [LogChunk(1, "a\nb"), LogChunk(1, "c\n", lost_bytes=2000)]
    assert list(lines_of(chunks)) == ["a", "b", "[2,000 bytes of the log are no longer kept]", "c"]
