import secrets

import pytest

from scheduling.backends.slurm import SlurmBackend
from tests.slurm.cluster import ALICE, running_slurm
from tests.slurm.conftest import SbatchHarness, SlurmHarness, SlurmLab
from tests.vm.slurm.node import Node
from tests.waiting import wait_for

# The machine is slow to answer, and has settings of its own.
PATIENT = ["MessageTimeout=60", "BatchStartTimeout=120", "KillWait=30", "DebugFlags=NO_CONF_HASH"]
# With 2, Slurm keeps the jobs of a node that is back within BatchStartTimeout of their start.
SETTINGS = [*PATIENT, "ReturnToService=1"]


def wait_long(condition):
    return wait_for(condition, 400, every_s=1)


class PatientLab(SlurmLab):
    def until(self, condition):
        def after_a_cycle():
            self.dispatch()
            return condition()

        return wait_long(after_a_cycle)


@pytest.fixture(scope="package")
def joined(tmp_path_factory):
    with running_slurm(settings=SETTINGS) as slurm, Node(slurm, tmp_path_factory.mktemp("n1")) as node:
        node.join()
        yield slurm, node


@pytest.fixture
def slurm(joined):
    slurm, _ = joined
    slurm.run("scontrol", "update", "NodeName=n1", "State=RESUME", check=False)
    wait_long(lambda: slurm.run("sinfo", "--noheader", "--partition=gpu", "--format=%t %D") == "idle 2")
    yield slurm
    slurm.run("scancel", "--quiet", f"--user={ALICE}")
    wait_long(lambda: not slurm.run("squeue", "--all", "--noheader"))


@pytest.fixture
def node(joined):
    return joined[1]


@pytest.fixture
def cluster(slurm):
    """Its runs go to n1."""
    harness = SlurmHarness(SlurmBackend(**slurm.options), unix_account=ALICE, key_prefix=secrets.token_hex(4))
    harness.wait_for = wait_long
    return harness


@pytest.fixture
def batch(slurm):
    """Its first job goes to n1."""
    harness = SbatchHarness(slurm)
    harness.wait_for = wait_long
    harness.nodes.reverse()
    return harness


@pytest.fixture
def lab(db, slurm, settings):
    settings.INSTALL_ID = secrets.token_hex(4)
    return PatientLab(slurm)
