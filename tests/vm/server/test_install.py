"""One server's life under systemd: installed from a release, upgraded, restarted, rebooted and reset.

A start of the portal takes minutes here, so each test goes on from where the one before it left off.
"""

import time
from datetime import datetime
from types import SimpleNamespace

import pytest

from tests.release.sources import RELEASES
from tests.vm.server.hardware import OPEN_GPUS
from tests.vm.server.installed_portal import InstalledPortal, lay_out

pytestmark = pytest.mark.vm

# On SIGTERM it saves and exits with 0, half done.
TRAINER = f"""
state=$GPUPORTAL_CHECKPOINT_DIR/state
trap 'echo "the save of $GPUPORTAL_RUN" >$state; exit 0' TERM
gpus=$({{ {OPEN_GPUS}; }} | wc -w)
echo "run $GPUPORTAL_RUN of $(id -un) opens $gpus GPUs, from $(cat $state 2>/dev/null || echo nothing)"
sleep 86400 & wait
"""
TRAINING = {"command": TRAINER, "gpus": 1, "slice": "8h", "resumable": True}
WORKERS = "pgrep --full --exact 'sleep 86400'"


@pytest.fixture(scope="module")
def portal(machine):
    lay_out(machine.shared, RELEASES[0])
    portal = InstalledPortal(machine)
    portal.prepare()
    assert "Create the first administrator at" in portal.run("/shared/release/deploy/install server")
    portal.set_up_lab()
    portal.wait_until_healthy()
    return portal


@pytest.fixture(scope="module")
def jobs():
    """`old` was started by the release, and `new` after the upgrade."""
    return SimpleNamespace()


def seconds(moment):
    return datetime.fromisoformat(moment).timestamp()


def assert_lost_and_refunded(run):
    length_s = seconds(run["ended_at"]) - seconds(run["started_at"])
    assert (run["phase"], run["funded"], run["exit_code"]) == ("lost", True, None)
    assert (run["charged_gpu_seconds"], run["refunded_gpu_seconds"]) == (0, length_s)


def test_a_job_of_the_release_survives_the_upgrade(portal, jobs):
    jobs.old = portal.lab.submit("alice", **TRAINING)
    portal.wait_for_run(jobs.old, 1)
    assert portal.log(jobs.old) == "run 1 of ada opens 3 GPUs, from nothing\n"
    workers = portal.wait_for(lambda: portal.machine.attempt(WORKERS).stdout)

    assert "Sign in with your username" in portal.run("/shared/today/deploy/install server")

    portal.wait_until_healthy()
    assert portal.run(WORKERS) == workers
    assert [run["phase"] for run in portal.lab.runs(jobs.old)] == ["in_slice"]


def test_a_job_from_after_the_upgrade_is_confined(portal, jobs):
    jobs.new = portal.lab.submit("bob", **TRAINING)
    portal.wait_for_run(jobs.new, 1)

    assert portal.log(jobs.new) == "run 1 of grace opens 1 GPUs, from nothing\n"


def test_a_job_that_runs_out_of_memory_fails_alone_and_says_why(portal, jobs):
    hog = "dd if=/dev/zero of=/dev/null bs=400M count=1"
    job = portal.lab.submit("bob", command=hog, gpus=1, memory_gb_per_gpu=0.25)
    portal.wait_for(lambda: portal.lab.state(job) == "failed")

    note = portal.lab.get(f"jobs/{job}/")["note"]
    assert "out of memory (RAM, not the GPU's) at its limit of 0.25 GiB" in note
    assert (portal.lab.state(jobs.old), portal.lab.state(jobs.new)) == ("running", "running")


def test_jobs_survive_a_restart(portal, jobs):
    workers = portal.run(WORKERS)

    portal.run("systemctl restart gpuportal-server")

    portal.wait_until_healthy()
    assert (portal.run(WORKERS), len(workers.split())) == (workers, 2)
    for job in (jobs.old, jobs.new):
        assert [run["phase"] for run in portal.lab.runs(job)] == ["in_slice"]


def test_after_a_reboot_jobs_that_exited_0_are_lost_refunded_and_resumed(portal, jobs):
    portal.machine.reboot()

    for job, owner in ((jobs.old, "ada"), (jobs.new, "grace")):
        assert_lost_and_refunded(portal.wait_for_run(job, 2)[0])
        assert portal.log(job) == f"run 2 of {owner} opens 1 GPUs, from the save of 1\n"


def test_after_a_hard_reset_the_books_end_when_the_machine_stopped(portal, jobs):
    # The kernel takes 30 s to write what nobody has synced.
    stopped_at = float(portal.run("sleep 40; date +%s"))
    portal.machine.freeze()
    time.sleep(20)
    portal.machine.reset()

    for job in (jobs.old, jobs.new):
        lost = portal.wait_for_run(job, 3)[1]
        assert_lost_and_refunded(lost)
        assert -35 < seconds(lost["ended_at"]) - stopped_at < 10
        assert portal.log(job).endswith("from the save of 1\n")
    assert portal.run("gpuportal-admin manage verify") == "The books add up.\n"


def test_a_start_fails_if_the_portal_cannot_have_its_port(portal, jobs):
    for job, owner in ((jobs.old, "alice"), (jobs.new, "bob")):
        portal.lab.post(owner, f"jobs/{job}/cancel/")
        portal.wait_for(lambda job=job: portal.lab.state(job) == "cancelled")
    portal.run("systemctl stop gpuportal-server")
    portal.run("systemd-run --unit=squatter --socket-property=ListenStream=127.0.0.1:8000 true")

    started = portal.machine.attempt("systemctl start gpuportal-server")

    portal.run("systemctl disable --now gpuportal-server; systemctl stop squatter.socket")
    assert started.returncode != 0
    assert "Port 8000 is already in use" in portal.run("journalctl --boot --unit gpuportal-server")


def test_the_parts_for_a_login_node_start_once_a_late_database_is_there(portal):
    late = "[Service]\nExecStartPre=test -e /run/database\n"
    portal.machine.put("/etc/systemd/system/gpuportal-migrate.service.d/late.conf", late)
    portal.run("/shared/today/deploy/install slurm")
    assert portal.machine.attempt("systemctl is-active gpuportal@web").stdout == "inactive\n"

    portal.run("touch /run/database")

    portal.wait_until_healthy()
    parts = "gpuportal@web gpuportal@dispatcher gpuportal@worker gpuportal@beat"
    assert portal.run(f"systemctl is-active {parts}") == "active\n" * 4


def test_the_collectors_unit_posts_samples(portal):
    """No other collector runs by now."""
    token = portal.run("gpuportal-admin manage machine_token nodes --scope collect").strip()
    settings = f"GPUPORTAL_URL='http://127.0.0.1:8000'\nGPUPORTAL_COLLECT_TOKEN='{token}'\n"
    portal.machine.put("/etc/gpuportal/collector", settings)
    began_at = float(portal.run("date +%s"))
    [node] = portal.lab.get("nodes/")["results"]

    portal.run("/shared/today/deploy/install collector")

    def fresh_readings():
        readings = portal.lab.get(f"nodes/{node['id']}/readings/")
        return [reading for reading in readings if seconds(reading["at"]) > began_at]

    assert [reading["utilization"] for reading in portal.wait_for(fresh_readings)] == [80, 80, 80]
