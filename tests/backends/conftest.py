import os
import shutil
import tempfile
from pathlib import Path

import pytest

from scheduling.backends.local import LocalBackend
from scheduling.backends.local.confinement import Systemd
from tests.backends.harness import Harness
from tests.backends.rank_script import Ranks
from tests.portal_process import kill_runs


@pytest.fixture
def data_dir():
    """Private, in a folder that anyone may enter, as /var/lib/gpuportal would be."""
    with tempfile.TemporaryDirectory(prefix="gpuportal-test-") as scratch:
        Path(scratch).chmod(0o755)
        folder = Path(scratch, "data")
        folder.mkdir(0o700)
        yield folder
        kill_runs(folder / "local")


@pytest.fixture
def as_root():
    if os.geteuid() != 0:
        pytest.skip("Only root can run a job as another Unix user.")


@pytest.fixture
def shared(data_dir):
    return Harness(
        LocalBackend(state_dir=data_dir / "local", isolated=False, virtual_nodes=2, virtual_gpus=2)
    )


@pytest.fixture
def isolated(as_root, data_dir):
    """`bin` is the service user, and `daemon` is a researcher. It never finds this machine's systemd."""
    shutil.chown(data_dir, "bin", "bin")
    backend = LocalBackend(
        state_dir=data_dir / "local",
        isolated=True,
        virtual_nodes=2,
        virtual_gpus=2,
        systemd=Systemd(data_dir),
    )
    return Harness(backend, unix_account="daemon")


@pytest.fixture(params=["own", "busybox"])
def ranks(request, data_dir):
    ranks = Ranks(data_dir.parent, request.param)
    yield ranks
    ranks.kill()
