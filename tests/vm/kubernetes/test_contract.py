"""What every backend must do, on real kubelets."""

import pytest

from tests.backends.test_contract import *  # noqa: F403

pytestmark = pytest.mark.vm


@pytest.fixture
def cluster(kubernetes):
    return kubernetes
