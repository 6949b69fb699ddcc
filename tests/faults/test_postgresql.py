"""The same faults in a portal with PostgreSQL and Redis."""

import random

import pytest

from tests.faults.stage import staged
from tests.faults.test_embedded import *  # noqa: F403


@pytest.fixture(scope="module")
def stage(request):
    with staged(random.Random(request.config.getoption("seed")), embedded=False) as stage:
        yield stage
