"""Slurm schedules by itself when the portal goes silent, on a cluster that enforces associations.

These bring the timer forward. tests/slurm/thorough/test_portal_killed.py waits for it.
"""

import re

import pytest

from gpuportal.core.models import Notification
from scheduling.backends.protocol import Severity
from scheduling.backends.slurm import SlurmBackend
from scheduling.backends.slurm.reading.activity import read_activity
from scheduling.models import Cluster, Run
from scheduling.services import clusters
from tests.lab import charged
from tests.slurm.cluster import ALICE, BOB, DEPLOY
from tests.slurm.switch import LAST_CALL, MARK, TIMER, bring_forward, enforcing_slurm, reservations
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm


@pytest.fixture(scope="module")
def sandbox():
    with enforcing_slurm() as slurm:
        yield slurm


def renew(lab):
    Cluster.objects.update(fail_open_checked_at=None)
    lab.dispatch()
    return Cluster.objects.get()


def arm(lab, slurm):
    """Without waiting for the controller to start the trial."""
    renew(lab)
    slurm.run(DEPLOY / "gpuportal-slurm", TIMER)
    assert renew(lab).fail_open == "armed"


def alerts(lab):
    return list(Notification.objects.filter(recipient=lab.on_call).values_list("text", flat=True))


def test_slurm_takes_over_from_a_silent_portal_which_then_takes_it_back_and_charges(lab, slurm):
    assert renew(lab).fail_open == "unarmed"
    wait_for(lambda: reservations(slurm) == {LAST_CALL})
    assert renew(lab).fail_open == "armed"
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


def test_a_hand_back_by_hand_is_never_taken_back_and_watching_disarms(lab, slurm):
    arm(lab, slurm)
    for name in (TIMER, LAST_CALL):
        slurm.run(DEPLOY / "gpuportal-slurm", name)
    slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", "governed")
    assert renew(lab).handed_back
    for name in (TIMER, LAST_CALL):
        slurm.run(DEPLOY / "gpuportal-slurm", name)
    assert renew(lab).handed_back
    assert MARK in reservations(slurm)

    clusters.change_cluster(actor=lab.director, cluster=Cluster.objects.get(), governed=False)

    assert renew(lab).fail_open == ""
    slurm.run(DEPLOY / "gpuportal-slurm", TIMER)
    assert MARK in reservations(slurm)
    assert TIMER not in reservations(slurm)


def test_failing_closed_disarms_one_partition_and_leaves_the_other(lab, slurm):
    arm(lab, slurm)
    other = SlurmBackend(**slurm.options | {"partition": "gpu"}).fail_open_switch()
    other.renew()
    slurm.run(DEPLOY / "gpuportal-slurm", "gpuportal-timer-gpu")
    other.renew()

    options = {"when_silent": "fail-closed"}
    clusters.change_cluster(actor=lab.director, cluster=Cluster.objects.get(), options=options)

    assert renew(lab).fail_open == "closed"
    assert reservations(slurm) == {"gpuportal-timer-gpu"}
    other.disarm()


def test_a_job_that_requeues_itself_after_the_hand_back_is_released_too(lab, slurm):
    arm(lab, slurm)
    job_id = slurm.sbatch("sleep 300", "--gpus=1")
    job = lab.adopted(job_id)
    lab.until(lambda: job.runs.filter(launched=True))
    notes = slurm.field(job_id, "admin_comment").replace(" run=", " notice=9999999999,SIGUSR1 run=")
    slurm.run("scontrol", "update", f"JobId={job_id}", f"AdminComment={notes}")
    for name in (TIMER, LAST_CALL):
        slurm.run(DEPLOY / "gpuportal-slurm", name)
    assert reservations(slurm) == {MARK, TIMER}

    slurm.run("scontrol", "requeuehold", job_id)
    slurm.wait_for_state(job_id, "PENDING")
    for name in (TIMER, LAST_CALL):
        slurm.run(DEPLOY / "gpuportal-slurm", name)

    assert "held" not in slurm.field(job_id, "Reason").lower()
    assert reservations(slurm) == {MARK}


def test_taking_back_holds_an_arrays_waiting_tasks_and_not_those_that_run(lab, slurm):
    arm(lab, slurm)
    array = slurm.sbatch("sleep 300", "--gpus=1", "--array=1-4,7%1")
    for name in (TIMER, LAST_CALL):
        slurm.run(DEPLOY / "gpuportal-slurm", name)
    slurm.wait_for_state(f"{array}_1", "RUNNING")

    SlurmBackend(**slurm.options).fail_open_switch().take_back()

    priorities = slurm.run("squeue", "--noheader", "--array", "--format=%K %Q").splitlines()
    assert sorted(line for line in priorities if line.endswith(" 0")) == ["2 0", "3 0", "4 0", "7 0"]


def test_the_script_ignores_other_reservations_and_explains_a_slip(slurm):
    assert slurm.run(DEPLOY / "gpuportal-slurm", "repair") == ""
    assert "usage" in slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", check=False)


def test_the_check_names_the_lines_that_slurm_conf_lacks(slurm):
    conf = slurm.folder / "slurm.conf"
    whole = conf.read_text()
    try:
        conf.write_text(re.sub(r"(ResvProlog|Licenses)=.*\n", "", whole))
        slurm.control("stop")
        slurm.control("start")
        finding = SlurmBackend(**slurm.options).check(governed=True)[-1]
    finally:
        conf.write_text(whole)
        slurm.control("stop")

    assert finding.severity == Severity.WARNING
    assert "set ResvProlog" in finding.text
    assert "add gpuportal:1000 to Licenses" in finding.text
