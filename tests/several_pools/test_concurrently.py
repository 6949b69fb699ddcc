"""Dispatchers in threads of their own. On PostgreSQL, only the portal's own locks keep them apart."""

from collections import Counter
from functools import partial

import pytest

from scheduling.backends.submissions import Intake
from scheduling.dispatcher import cycle, dispatch, resting
from scheduling.models import Job, JobEvent, Run
from scheduling.services import jobs
from tests.budgets.together import together
from tests.fake_cluster import submission
from tests.pipelines.helpers import running, sweep_of
from tests.several_pools.test_sbatch import BOTH, partitions  # noqa: F401

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def at_once(two, monkeypatch):
    """Cycle both pools, and do these, at the same moment."""
    # The check of skipped cycles is not for threads.
    monkeypatch.setattr(cycle, "_cycle", two.lab.skipped_cycles._run_cycle)
    for name in ("go_on_resting", "end_rest", "rest"):
        monkeypatch.setattr(cycle, name, getattr(resting, name))
    return partial(together, *(partial(dispatch, pool.pk) for pool in two.both))


def test_each_job_starts_exactly_once(two, at_once, monkeypatch):
    # Each pool then wants every job, and only the locks are left to keep it to one.
    monkeypatch.setattr("scheduling.several_pools.contest._times_to_beat", lambda *_: {})
    for _ in range(4):
        batch = [two.submit(pools) for pools in (two.both, two.both[::-1])]
        at_once(lambda batch=batch: batch.append(two.submit()))
        at_once()
        for job in batch:
            two.end(job)
    at_once()

    launched = Counter(each.run.job_key for fake in two.fakes.values() for each in fake.launches.values())
    assert launched == dict.fromkeys(Job.objects.values_list("key", flat=True), 1)
    assert Run.objects.count() == JobEvent.objects.filter(kind="started").count() == 12


def test_the_earlier_pool_wins_and_a_cancel_is_not_lost(two, at_once):
    for _ in range(3):
        job, reverse, unwanted = two.submit(), two.submit(two.both[::-1]), two.submit(two.both[::-1])
        at_once(partial(jobs.cancel_job, actor=two.lab.bob, job=unwanted))

        assert (two.where(job), two.where(reverse)) == ("h100", "a100")
        assert two.where(unwanted) == "cancelled" or unwanted.runs.get().stop == "cancel"


def test_a_sweeps_limit_holds(two, at_once):
    sweep, _ = sweep_of(two.lab, 15, pool=two.both, gpus=4, max_running=5)
    most, pools = 0, set()
    for _ in range(4):
        for _ in range(3):
            at_once()
            most = max(most, len(running(sweep)))
        for job in running(sweep):
            pools.add(two.where(job))
            two.end(job)

    assert (most, pools) == (5, {"h100", "a100"})
    assert Counter(sweep.jobs.values_list("state", "run_count")) == {("finished", 1): 15}


def test_a_submission_that_both_partitions_show_is_taken_in_once(two, at_once, partitions):  # noqa: F811
    queue = []
    for job_id in "789":
        queue.append(submission(job_id, queues=BOTH))
        for fake in two.fakes.values():
            fake.intake = Intake(list(queue))
        at_once()
        at_once()

    assert sorted(Job.objects.values_list("submission_id", "run_count")) == [(each, 1) for each in "789"]
