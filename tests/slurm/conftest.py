import secrets
import time

import pytest

from gpuportal.core.services import people
from scheduling.backends.protocol import Launch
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


class SbatchHarness(Harness):
    """Drives jobs that were submitted with sbatch. A job's id stands for its latest run."""

    def __init__(self, slurm):
        super().__init__(SlurmBackend(**slurm.options), ALICE, key_prefix=secrets.token_hex(4))
        self.slurm, self.nodes = slurm, self.ranks(nodes=2)

    def submit(self, script, *options, url="", nodes=1, **more):
        job_id = self.slurm.sbatch(script, "--gpus-per-node=1", f"--nodes={nodes}", *options, **more)
        return self.release(job_id, url=url, nodes=nodes)

    def release(self, job_id, *, url="", nodes=1):
        self.refs.pop(job_id, None)
        self.key_prefix = secrets.token_hex(4)
        self.nodes.reverse()  # so that both nodes fill
        run = self.ref(job_id, submission_id=job_id)
        self.backend.start(Launch(run, 1, "", "", {"GPUPORTAL_SAVED_URL": url}, self.nodes[:nodes]))
        return job_id

    def wait_until_ready(self, *job_ids):
        for job_id in job_ids:
            wait_for(lambda job_id=job_id: "ready" in self.slurm.output(job_id))

    def ending(self, job_id):
        report = self.wait_for_end(job_id)
        return report.exit_code, report.noticed, report.felt_signal, report.wrote_done_file, report.saved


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
def batch(slurm):
    return SbatchHarness(slurm)


@pytest.fixture
def lab(db, slurm, settings):
    settings.INSTALL_ID = secrets.token_hex(4)  # Slurm still remembers the runs of earlier tests
    return SlurmLab(slurm)
