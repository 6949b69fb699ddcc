"""Failing open beside manual hand-backs, arrays, a second partition, and a set-up that is wrong."""

import re
import time

import pytest

from scheduling.backends.protocol import Severity
from scheduling.backends.slurm import SlurmBackend
from scheduling.models import Cluster
from scheduling.services import clusters
from tests.slurm.cluster import DEPLOY
from tests.slurm.switch import (
    LAST_CALL,
    MARK,
    TIMER,
    TRIAL,
    arm,
    end_trial,
    enforcing_slurm,
    renew,
    reservations,
)
from tests.slurm.thorough.test_privileges import governor, watcher  # noqa: F401

pytestmark = pytest.mark.slurm


@pytest.fixture(scope="module")
def sandbox():
    with enforcing_slurm() as slurm:
        yield slurm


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
    end_trial(slurm, "gpuportal-trial-gpu")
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


def test_the_portals_own_user_needs_no_further_privilege(governor, slurm):  # noqa: F811
    switch = SlurmBackend(**slurm.options).fail_open_switch()

    def as_the_portal(method):
        return governor.child.submit(method).result()

    as_the_portal(switch.renew)
    end_trial(slurm, TRIAL)
    assert [as_the_portal(switch.renew).state for _ in range(2)] == ["armed"] * 2
    for name in (TIMER, LAST_CALL):
        slurm.run(DEPLOY / "gpuportal-slurm", name)
    as_the_portal(switch.take_back)
    assert reservations(slurm) == {TIMER}
    as_the_portal(switch.disarm)
    assert reservations(slurm) == set()


def test_the_script_ignores_other_reservations_and_explains_a_slip(slurm):
    assert slurm.run(DEPLOY / "gpuportal-slurm", "repair") == ""
    assert "usage" in slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", check=False)


def test_it_is_not_armed_while_the_controller_cannot_run_the_script(slurm):
    script, switch = slurm.folder / "gpuportal-slurm", SlurmBackend(**slurm.options).fail_open_switch()
    script.chmod(0o644)
    try:
        switch.renew()
        time.sleep(6)  # the controller has then tried

        assert switch.renew().state == "unarmed"
        assert "has not run gpuportal-slurm" in switch.check().text
    finally:
        script.chmod(0o755)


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
