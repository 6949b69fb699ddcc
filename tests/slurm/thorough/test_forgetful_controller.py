"""slurmctld saves its state up to 5 s late, so one that is killed forgets the latest jobs.

It then gives their ids out again, which is why this has a Slurm of its own.
"""

from dataclasses import replace

import pytest

from scheduling.backends.protocol import RunState
from tests.slurm.cluster import running_slurm
from tests.slurm.test_faults import stopped
from tests.waiting import is_running, wait_for

pytestmark = pytest.mark.slurm


@pytest.fixture
def slurm():
    with running_slurm() as slurm:
        yield slurm


def test_a_run_that_a_killed_controller_forgot_is_lost_and_what_is_left_of_it_is_ended(backend, slurm):
    state = slurm.folder / "state" / "job_state"
    with stopped(slurm):
        saved_earlier = state.read_bytes()
    backend.start_until_ready("echo $$ ready; sleep 300")
    (pid,) = backend.logged_pids()
    run = replace(backend.ref(), engine_run=backend.report().engine_run)
    slurm.control("kill")
    state.write_bytes(saved_earlier)
    slurm.control("start")

    assert backend.backend.observe([run]).runs[run.key].state == RunState.LOST

    backend.backend.clean_up(run)
    wait_for(lambda: not is_running(pid))
