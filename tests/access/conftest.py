import pytest

from tests.cli.conftest import gpuportal, wire  # noqa: F401 (fixtures)
from tests.listeners import channel, mailbox  # noqa: F401 (fixtures)

from .scene import Scene


@pytest.fixture
def scene(lab):
    return Scene(lab)
