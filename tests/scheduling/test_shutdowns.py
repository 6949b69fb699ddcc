"""A run that says that its node shut down is lost, and a job that fakes that gains little."""

import pytest

from scheduling.backends.protocol import Intervention
from scheduling.services import jobs
from tests.lab import charged, last_run, news, state


def shut_down(lab, job, code=0, *, after="10m", **details):
    lab.wait(after)
    lab.cluster.exit(job, code, shut_down=True, **details)
    lab.dispatch()


def restart(lab, job):
    lab.wait("1m")
    lab.dispatch()
    assert state(job) == "running"


@pytest.mark.parametrize(
    ("code", "details", "outcome", "job_state", "cost"),
    [
        (0, {}, "lost", "waiting", 0),
        (143, {}, "lost", "waiting", 0),
        (143, {"wrote_done_file": True}, "finished", "finished", 600),
        (143, {"intervention": Intervention.CANCELLED}, "cancelled", "cancelled", 600),
        (0, {"intervention": Intervention.TIMED_OUT}, "timed_out", "failed", 600),
    ],
)
def test_it_is_lost_and_refunded_unless_more_is_known(lab, code, details, outcome, job_state, cost):
    allocation = lab.fund(lab.vision, 8)
    job = lab.start(lab.bob)

    shut_down(lab, job, code, **details)

    assert (last_run(job).outcome, state(job), charged(allocation)) == (outcome, job_state, cost)
    assert ("as when a node shuts down" in job.note) == (outcome == "lost")


def test_a_job_that_always_ends_so_is_held_even_if_its_runs_are_long(lab):
    lab.fund(lab.vision, 8)
    job = lab.start(lab.bob)
    for _ in range(2):
        shut_down(lab, job, after="2h")
        restart(lab, job)

    shut_down(lab, job, after="2h")

    assert state(job) == "held"
    assert "write its done file first" in news(lab.bob)[-1]
    jobs.release_job(actor=lab.bob, job=job)
    restart(lab, job)


def test_an_owner_is_refunded_for_three_shutdowns_in_a_month_however_many_runs_each_ends(lab):
    allocation = lab.fund(lab.vision, 8)

    def cost_of_losing(count):
        before, lost = charged(allocation), [lab.start(lab.bob) for _ in range(count)]
        lab.wait("10m")
        for job in lost:
            lab.cluster.exit(job, shut_down=True)
        lab.dispatch()
        for job in lost:
            assert state(job) == "waiting"
            jobs.cancel_job(actor=lab.bob, job=job)
        lab.wait("1h")
        return charged(allocation) - before, "not refunded" in last_run(lost[0]).error

    assert [cost_of_losing(count) for count in (4, 1, 1, 1)] == [(0, False)] * 3 + [(600, True)]

    confirmed = lab.start(lab.bob)
    lab.wait("10m")
    lab.cluster.lose(confirmed)
    lab.dispatch()
    assert charged(allocation) == 600
