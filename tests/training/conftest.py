import importlib.util
import os
import signal
import sys
from pathlib import Path

import pytest

from gpuportal import job
from tests.cli.terminal import Terminal
from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess


@pytest.fixture(scope="session", autouse=True)
def frameworks():
    if not all(map(importlib.util.find_spec, ("torch", "lightning", "transformers", "accelerate"))):
        pytest.fail("This needs: .venv/bin/pip install -r .ci/requirements-torch.txt", pytrace=False)


@pytest.fixture(scope="package")
def live():
    with PortalProcess() as portal:
        yield LiveLab(portal, "local", {"virtual_nodes": 2, "virtual_gpus": 2})


@pytest.fixture
def terminal(live, tmp_path):
    """In a folder that has the job module."""
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    terminal = Terminal(live, tmp_path, PATH=path, HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1")
    (tmp_path / "gpuportal_job.py").write_text(terminal.run("job-module"))
    return terminal


@pytest.fixture
def notice(monkeypatch, tmp_path):
    """Makes the test's own process a job, and is that job's notice file."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("GPUPORTAL_CHECKPOINT_DIR", str(tmp_path / "saves"))
    monkeypatch.setenv("GPUPORTAL_NOTICE_FILE", str(tmp_path / "notice"))
    monkeypatch.setenv("GPUPORTAL_DONE_FILE", str(tmp_path / "done"))
    monkeypatch.setattr(job, "_caught", [])
    handler = signal.getsignal(signal.SIGTERM)
    yield tmp_path / "notice"
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def next_run(notice, monkeypatch):
    """Call it between two runs of the job."""
    return lambda: monkeypatch.setenv("GPUPORTAL_DONE_FILE", os.environ["GPUPORTAL_DONE_FILE"] + "-next")
