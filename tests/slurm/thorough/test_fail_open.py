"""Slurm schedules by itself when the portal goes silent, on a cluster that enforces associations.

These bring the timer forward. tests/slurm/test_portal_killed.py waits for it.
"""

import re

import pytest

from scheduling.backends.slurm import SlurmBackend
from scheduling.backends.slurm.reading.activity import read_activity
from scheduling.models import Run
from tests.lab import charged
from tests.slurm.cluster import ALICE, BOB, DEPLOY
from tests.slurm.switch import (
    LAST_CALL,
    MARK,
    TIMER,
    alerts,
    arm,
    bring_forward,
    enforcing_slurm,
    renew,
    reservations,
)
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm


@pytest.fixture(scope="module")
def sandbox():
    with enforcing_slurm() as slurm:
        yield slurm


def test_slurm_takes_over_from_a_silent_portal_which_then_takes_it_back_and_charges(lab, slurm):
    arm(lab, slurm)
    assert reservations(slurm) == {TIMER}

    # From here on the portal is down.
    short, long = slurm.sbatch("sleep 1", "--gpus=8", user=BOB), slurm.sbatch("sleep 300", "--gpus=8")
    behind, on_hold = slurm.sbatch("true", "--gpus=16"), slurm.sbatch("true", "--gpus=1", "--hold")
    slurm.run(DEPLOY / "gpuportal-slurm", TIMER)
    bring_forward(slurm, LAST_CALL)
    slurm.wait_for_state(short, "COMPLETED")
    slurm.wait_for_state(long, "RUNNING")
    wait_for(lambda: reservations(slurm) == {MARK})
    assert slurm.field(on_hold, "Reason") == "JobHeldUser"
    assert not slurm.field(behind, "Reason").startswith("JobHeld")

    assert renew(lab).fail_open == "armed"
    assert reservations(slurm) == {TIMER}
    assert slurm.field(behind, "Reason") == "JobHeldUser"
    assert not renew(lab).handed_back
    bobs = Run.objects.get(job__owner=lab.bob).engine_run
    assert charged(lab.vision_hours) == wait_for(lambda: slurm.gpu_seconds_by_run().get(bobs))
    assert Run.objects.live().get().job.submission_id == long
    assert len([text for text in alerts(lab) if "The portal was silent" in text]) == 1


def test_renewing_moves_the_timer_but_gives_no_cause_to_read_the_queue_and_blocks_no_job(lab, slurm):
    arm(lab, slurm)
    backend = SlurmBackend(**slurm.options, silence_minutes=60)
    before = read_activity(backend._commands)

    backend.fail_open_switch().renew()

    assert read_activity(backend._commands) == before is not None
    shown = slurm.run("sh", "-c", "date +%s; scontrol show reservation", SLURM_TIME_FORMAT="%s")
    assert int(re.search(r"StartTime=(\d+)", shown)[1]) - int(shown.split()[0]) > 3000
    assert "Fail-open is armed" in backend.check(governed=True)[-1].text
    assert not any(node.reserved for node in backend.observe([]).nodes)
    lab.until_state(lab.adopted(slurm.sbatch("true", "--gpus=16", "--time=2-0", user=ALICE)), "finished")


def test_a_portal_that_answers_the_last_call_keeps_the_partition(lab, slurm):
    arm(lab, slurm)
    slurm.run(DEPLOY / "gpuportal-slurm", TIMER)
    assert reservations(slurm) == {LAST_CALL}

    renew(lab)
    slurm.run(DEPLOY / "gpuportal-slurm", LAST_CALL)  # as if the controller had just started it

    assert reservations(slurm) == {TIMER}
    assert alerts(lab) == []
