import pytest

from gpuportal.client import Portal
from gpuportal.core.services.tokens import create_token
from tests.cli.conftest import URL, wire  # noqa: F401


@pytest.fixture
def connect(lab, wire):  # noqa: F811
    return lambda user, **options: Portal(URL, create_token(actor=user, name="test")[1], **options)


@pytest.fixture
def portal(lab, connect):
    return connect(lab.alice)


class Pauses:
    """Stands in for the client's clock. Each pause does the next of `steps`, if there is one."""

    def __init__(self):
        self.lengths, self.steps = [], []

    def monotonic(self):
        return sum(self.lengths)

    def sleep(self, seconds):
        self.lengths.append(seconds)
        assert len(self.lengths) < 2000, "It waits for ever."
        if self.steps:
            self.steps.pop(0)()


@pytest.fixture
def pauses(monkeypatch):
    pauses = Pauses()
    for module in ("polling", "connection", "portal"):
        monkeypatch.setattr(f"gpuportal.client.{module}.time", pauses)
    return pauses
