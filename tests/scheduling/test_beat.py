import pytest

from scheduling import tasks
from scheduling.models import Job
from scheduling.services import jobs
from tests.lab import state


@pytest.fixture
def sent(monkeypatch):
    """The cycles that a beat leaves to other threads: each pool's id and the seconds until its cycle."""
    cycles = []

    def send(arguments, countdown=0, **options):
        cycles.append((*arguments, countdown))

    monkeypatch.setattr(tasks.dispatch_pool, "apply_async", send)
    return cycles


def test_a_beat_dispatches_the_only_pool_without_another_message(lab, sent):
    job = lab.submit(lab.bob)
    tasks.dispatch_all()
    assert (state(job), sent) == (Job.State.RUNNING, [])


@pytest.mark.parametrize(("length", "is_short"), [("10s", True), ("2m", False)])
def test_a_pool_of_short_runs_gets_a_cycle_between_two_beats(lab, cluster, sent, length, is_short):
    job = lab.start(lab.bob, grace_s=0)
    lab.wait(length)
    jobs.cancel_job(actor=lab.bob, job=job)
    while state(job) == Job.State.RUNNING:
        lab.wait("1s")
    lab.start(lab.bob)
    tasks.dispatch_all()
    assert sent == [(lab.pool.pk, 1)] * is_short
