import pytest

from tests.cli.conftest import gpuportal, wire  # noqa: F401
from tests.client.conftest import connect  # noqa: F401

from .office import Office


@pytest.fixture
def office(lab, time_machine):
    """Whatever a test does, the statements must still add up, and closed ones be as they were."""
    office = Office(lab, time_machine)
    yield office
    office.auditor.check()
