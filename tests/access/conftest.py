import pytest

from tests.cli.conftest import gpuportal, wire  # noqa: F401 (fixtures)
from tests.listeners import channel, mailbox  # noqa: F401 (fixtures)
from tests.slurm_accounts.conftest import slurmdbd  # noqa: F401 (a fixture)

from .scene import Scene


@pytest.fixture
def scene(lab, slurmdbd, monkeypatch):  # noqa: F811
    for module in ("scheduling.backends.slurm.accounts.associations", "gpuportal.slurm_import.proposal"):
        monkeypatch.setattr(f"{module}.require_conf", lambda _: None)
    slurmdbd.account("imported", users="newcomer")
    return Scene(lab)
