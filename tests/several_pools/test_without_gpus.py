"""A CPU job with several pools. Each node has 64 CPUs: h100 has two nodes, and a100 one."""

import pytest
from django.urls import reverse

from gpuportal.core.errors import Refused
from scheduling.models import Run
from scheduling.services import pools
from scheduling.services.repairs.maintenance import pause_pool
from tests.lab import HOUR

from .test_choosing import reasons


def occupy(two, pool, jobs, cpus=64):
    theirs = [
        two.submit(pool, gpus=0, cpus=cpus, actor=two.lab.alice, project=two.lab.chat) for _ in range(jobs)
    ]
    two.cycle(pool)
    assert {two.where(job) for job in theirs} == {pool.name}
    return theirs


def noticed():
    return list(Run.objects.exclude(kill_at=None).values_list("cluster__pool__name", flat=True))


def test_the_earlier_pool_wins_when_both_have_room(two, order):
    job, reverse = two.submit(gpus=0), two.submit(two.both[::-1], gpus=0)
    two.cycle(*order)
    assert (two.where(job), two.where(reverse), Run.objects.count()) == ("h100", "a100", 2)


def test_it_takes_free_room_in_a_later_pool_and_nobody_is_preempted(two, order):
    occupy(two, two.h100, 2)
    job = two.submit(gpus=0)
    two.cycle(*order)
    assert (two.where(job), job.pool, noticed()) == ("a100", two.a100, [])

    two.end(job)
    two.cycle()
    assert two.where(job) == "finished"


def test_with_no_room_anywhere_only_one_pool_preempts(two, order):
    occupy(two, two.h100, 2)
    occupy(two, two.a100, 2, cpus=32)
    two.submit(gpus=0)
    two.cycle(*order * 2)
    assert noticed() == ["h100"]


def test_it_waits_with_a_reason_for_each_pool_and_takes_the_first_room(two, order, browse):
    [holder] = occupy(two, two.a100, 1)
    pause_pool(actor=two.lab.on_call, pool=two.h100, reason="Cooling.")
    job = two.submit(gpus=0)
    two.cycle(*order)
    assert ("paused" in reasons(job)["h100"], "other jobs without" in reasons(job)["a100"]) == (True, True)
    page = browse(two.lab.bob).get(reverse("job", args=[job.pk])).text
    assert all(reason in page for reason in reasons(job).values())

    two.end(holder)
    two.cycle(*order)
    assert two.where(job) == "a100"


def test_a_stalled_pool_holds_it_back_for_seconds_only(two):
    two.cycle()
    job = two.submit(gpus=0)
    two.cycle(two.a100)
    assert two.where(job) == "waiting"
    two.wait("16s", two.a100)
    assert two.where(job) == "a100"


def test_its_time_limit_must_suit_each_pool(two):
    pools.change_pool(actor=two.lab.director, pool=two.a100, max_limit_s=24 * HOUR, default_limit_s=24 * HOUR)
    two.a100.refresh_from_db()
    with pytest.raises(Refused, match="at most 1d in a100"):
        two.submit(gpus=0, time_limit_s=25 * HOUR)


def test_the_quote_answers_for_each_pool(two, gpuportal):
    two.cycle()
    said = gpuportal(two.lab.bob, "run", "--pool", "h100,a100", "--gpus", 0, "--dry-run").out
    assert "In a100 it should start at once." in said
