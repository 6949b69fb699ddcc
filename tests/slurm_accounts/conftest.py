import pytest

from scheduling.backends.slurm.checks import require_conf
from scheduling.backends.slurm.commands import Commands

from .fake_slurmdbd import FakeSlurmdbd


@pytest.fixture
def slurmdbd(cluster, monkeypatch, tmp_path):
    fake = FakeSlurmdbd(tmp_path / "slurm.conf")
    monkeypatch.setattr(Commands, "text", lambda _, *arguments: fake.answer(*arguments))
    monkeypatch.setattr("scheduling.backends.slurm.accounts.associations.require_conf", require_conf)
    return fake
