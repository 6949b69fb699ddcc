"""Faults, one after another, in one portal with SQLite and the broker made of files."""

import random

import pytest

from tests.faults.stage import staged

pytestmark = pytest.mark.faults
EMBEDDED = True


@pytest.fixture(scope="module")
def stage(request):
    with staged(random.Random(request.config.getoption("seed")), embedded=request.module.EMBEDDED) as stage:
        yield stage


def test_jobs_and_books_come_through(stage, fault):
    fault(stage)
    stage.check()


def test_in_the_end_every_job_has_finished(stage):
    stage.finish()
