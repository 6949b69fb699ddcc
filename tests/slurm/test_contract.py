"""What every backend must do."""

import pytest

from tests.backends.test_contract import *  # noqa: F403

pytestmark = pytest.mark.slurm


@pytest.fixture
def cluster(backend):
    return backend
