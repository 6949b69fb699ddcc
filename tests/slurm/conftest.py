import secrets
import time

import pytest

from gpuportal.core import people
from scheduling.backends.slurm import SlurmBackend
from scheduling.models import Job
from tests.backends.harness import Harness
from tests.lab import Lab, state
from tests.slurm.cluster import ALICE, BOB, NoSlurm, running_slurm
from tests.waiting import wait_for


class SlurmHarness(Harness):
    def start_until_ready(self, command, key="run-1", **changes):
        """Each node starts its rank in its own time."""
        self.start(command, key, **changes)
        for rank in range(self.ref(key).ranks):
            self.wait_for_log("ready", key, rank)


class SlurmLab(Lab):
    """The usual cast on the sandbox's governed partition, in real time, with very short slices allowed."""

    def __init__(self, slurm):
        super().__init__(backend="slurm", options=slurm.options)
        self.alice = people.change_person(actor=self.director, person=self.alice, unix_account=ALICE)
        self.bob = people.change_person(actor=self.director, person=self.bob, unix_account=BOB)
        self.configure(min_slice_s=1, quick_max_gpus=0, patience_s=0)
        self.chat_hours, self.vision_hours = self.fund_halves()

    def until(self, condition):
        """Dispatch until the condition holds, and return its value."""

        def after_a_cycle():
            self.dispatch()
            return condition() or time.sleep(0.4)

        return wait_for(after_a_cycle, 90)

    def until_state(self, job, wanted):
        self.until(lambda: state(job) == wanted)

    def adopted(self, job_id):
        return self.until(Job.objects.filter(submission_id=job_id).last)


@pytest.fixture(scope="session")
def sandbox():
    try:
        with running_slurm() as slurm:
            yield slurm
    except NoSlurm as reason:
        pytest.fail(str(reason), pytrace=False)


@pytest.fixture
def slurm(sandbox):
    sandbox.reset()
    return sandbox


@pytest.fixture
def backend(slurm):
    return SlurmHarness(SlurmBackend(**slurm.options), unix_account=ALICE, key_prefix=secrets.token_hex(4))


@pytest.fixture
def lab(db, slurm, settings):
    settings.INSTALL_ID = secrets.token_hex(4)  # Slurm still remembers the runs of earlier tests
    return SlurmLab(slurm)
