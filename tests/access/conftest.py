import pytest

from tests.cli.conftest import gpuportal, wire  # noqa: F401 (fixtures)
from tests.listeners import channel, mailbox  # noqa: F401 (fixtures)
from tests.slurm_accounts.conftest import slurmdbd  # noqa: F401 (a fixture)

from .scene import Scene


@pytest.fixture
def scene(lab, slurmdbd, monkeypatch):  # noqa: F811
    monkeypatch.setattr("scheduling.backends.slurm.accounts.associations.require_conf", lambda _: None)
    slurmdbd.account("imported", users="newcomer")
    return Scene(lab)
