import pytest

from scheduling.backends.slurm.commands import Commands

from .fake_slurmdbd import FakeSlurmdbd


@pytest.fixture
def slurmdbd(monkeypatch, tmp_path):
    fake = FakeSlurmdbd(tmp_path / "slurm.conf")
    monkeypatch.setattr(Commands, "text", lambda _, *arguments: fake.answer(*arguments))
    return fake
