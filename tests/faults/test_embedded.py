"""Faults, one after another, in one portal with SQLite and the broker made of files."""

import random

import pytest

from tests.faults import faults
from tests.faults.engines.local import LocalEngine
from tests.faults.stage import staged

pytestmark = pytest.mark.faults
EMBEDDED = True
ENGINE = LocalEngine


def choose_faults(chance, *, count, short, embedded):
    chosen = faults.at_random(chance, count) if count else faults.each_kind()
    if short:
        return chosen[1::4] if embedded else chosen[2::4]
    return chosen


@pytest.fixture(scope="module")
def stage(request):
    chance = random.Random(request.config.getoption("seed"))
    with staged(chance, request.module.ENGINE, embedded=request.module.EMBEDDED) as stage:
        yield stage


def test_jobs_and_books_come_through(stage, fault):
    fault(stage)
    stage.check()


def test_in_the_end_every_job_has_finished(stage):
    stage.finish()
