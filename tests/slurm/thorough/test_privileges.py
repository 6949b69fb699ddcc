"""The portal as an ordinary Unix user, with the privileges that docs/guides/slurm.md lists and no others."""

import ctypes
import multiprocessing
import os
import pwd
import re
import secrets
import subprocess
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from scheduling.backends.protocol import BackendError, LaunchRefused, RunState, Severity
from scheduling.backends.slurm import SlurmBackend
from scheduling.services import runs
from tests.backends.harness import STAY
from tests.lab import last_run
from tests.slurm.cluster import ALICE, BOB, DEPLOY, PATH, STRANGER
from tests.slurm.conftest import SlurmHarness, SlurmLab
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm

# More accounts that every Debian machine has.
PORTAL, SUDOER = pwd.getpwnam("www-data"), "backup"
GROUPS = f"researchers:x:60000:{ALICE},{BOB},{SUDOER},root,slurm\nsudo:x:27:{SUDOER}\n"
SHIPPED_RULE = (DEPLOY / "sudoers").read_text().replace("= gpuportal\n", f"= {PORTAL.pw_name}\n")
CLONE_NEWNS = 0x20000


def become_the_portal(etc):
    """Only this process and its children see the files of `etc` in place of the machine's own."""
    assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "--types=tmpfs", "none", "/run"], check=True)  # for sudo's own files
    for path in etc.iterdir():
        subprocess.run(["mount", "--bind", path, f"/etc/{path.name}"], check=True)
    os.setgroups([])
    os.setgid(PORTAL.pw_gid)
    os.setuid(PORTAL.pw_uid)


class Portal:
    """Stands in for a SlurmBackend, and makes each call in a child that runs as the portal's Unix user."""

    def __init__(self, slurm, child, etc):
        self.slurm, self.child, self.etc = slurm, child, etc

    def __getattr__(self, name):
        method = getattr(SlurmBackend(**self.slurm.options), name)
        return lambda *arguments, **options: self.child.submit(method, *arguments, **options).result()

    def shell(self, script):
        options = {"env": self.slurm.environment, "cwd": "/", "capture_output": True, "text": True}
        return self.child.submit(subprocess.run, ["sh", "-c", script], **options).result()

    def trouble(self, *, governed=True):
        return [finding.text for finding in self.check(governed=governed) if finding.severity != Severity.OK]

    def set_sudoers(self, text):
        (self.etc / "sudoers").write_text(text)

    def set_admin_level(self, level):
        sacctmgr = ["sacctmgr", "--immediate"]
        self.slurm.run(*sacctmgr, "delete", "user", PORTAL.pw_name, check=False)
        if level:
            self.slurm.run(*sacctmgr, "add", "user", PORTAL.pw_name, "Account=root", f"AdminLevel={level}")
        # slurmdbd tells the controller in its own time.
        shown = ["scontrol", "show", "assoc_mgr", "flags=users", f"users={PORTAL.pw_name}"]
        wait_for(lambda: ("AdminLevel=" + level in self.slurm.run(*shown)) == bool(level))

    def set_trusted(self, is_trusted):
        uids = "[0] = true" + f", [{PORTAL.pw_uid}] = true" * is_trusted
        hook = (self.slurm.folder / "job_submit.lua").read_text()
        self.slurm.change_hook(re.sub(r"\[0\] = true.* }", f"{uids} }}", hook))


@pytest.fixture
def watcher(slurm, tmp_path):
    """With no privilege at all."""
    (tmp_path / "sudoers").touch(0o440)
    others = [line for line in Path("/etc/group").read_text().splitlines() if not line.startswith("sudo:")]
    (tmp_path / "group").write_text(GROUPS + "\n".join(others) + "\n")
    # Forked, because the Python that runs the tests may be closed to other users.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), become_the_portal, [tmp_path]) as child:
        portal = Portal(slurm, child, tmp_path)
        assert portal.shell("id -un").stdout.strip() == PORTAL.pw_name
        yield portal
    portal.set_admin_level("")
    portal.set_trusted(False)


@pytest.fixture
def governor(watcher):
    watcher.set_sudoers(SHIPPED_RULE)
    watcher.set_admin_level("Administrator")
    watcher.set_trusted(True)
    return watcher


@pytest.fixture
def backend(governor):
    return SlurmHarness(governor, unix_account=ALICE, key_prefix=secrets.token_hex(4))


@pytest.fixture
def lab(db, slurm, governor, settings, monkeypatch):
    settings.INSTALL_ID = secrets.token_hex(4)
    monkeypatch.setattr("scheduling.backends.slurm.kind.SlurmBackend", lambda **options: governor)
    return SlurmLab(slurm)


@contextmanager
def private_jobs(slurm):
    conf = slurm.folder / "slurm.conf"
    usual = conf.read_text()

    def restart_with(text):
        slurm.control("stop")
        conf.write_text(text)
        slurm.control("start")

    restart_with(usual + "PrivateData=jobs\n")
    try:
        yield
    finally:
        restart_with(usual)


def holders(portal):
    return [(work.owner, work.gpus) for work in portal.observe([]).outside if not work.ended_at]


def test_the_shipped_rule_is_valid():
    subprocess.run(["visudo", "-cf", DEPLOY / "sudoers"], env={"PATH": PATH}, check=True)


def test_watching_needs_no_privilege(watcher, slurm):
    slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", "governed")
    slurm.wait_for_state(slurm.sbatch(STAY, "--gpus=3", user=BOB, partition="gpu"), "RUNNING")

    assert watcher.trouble(governed=False) == []
    assert holders(watcher) == [(BOB, 3)]


def test_watching_private_jobs_needs_an_operator(watcher, slurm):
    slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", "governed")
    with private_jobs(slurm):
        slurm.wait_for_state(slurm.sbatch(STAY, "--gpus=3", user=BOB, partition="gpu"), "RUNNING")
        [problem] = watcher.trouble(governed=False)
        assert "PrivateData" in problem
        assert "AdminLevel=Operator" in problem
        assert holders(watcher) == []

        watcher.set_admin_level("Operator")

        assert watcher.trouble(governed=False) == []
        assert holders(watcher) == [(BOB, 3)]


@pytest.mark.parametrize(
    ("setter", "value", "advice"),
    [
        ("set_sudoers", "", "deploy/slurm/sudoers"),
        ("set_sudoers", f"{PORTAL.pw_name} ALL = NOPASSWD: /usr/bin/true\n", "deploy/slurm/sudoers"),
        ("set_sudoers", f"{PORTAL.pw_name} ALL = (ALL) NOPASSWD: ALL\n", "may act as root"),
        ("set_admin_level", "", "add user www-data Account=root AdminLevel=Administrator"),
        ("set_admin_level", "Operator", "modify user www-data set AdminLevel=Administrator"),
        ("set_trusted", False, f"Add {PORTAL.pw_uid}, the uid of www-data, to PORTAL_UIDS"),
    ],
    ids=["no sudo", "another rule", "too wide a rule", "unknown to Slurm", "operator", "not in the hook"],
)
def test_the_check_names_the_one_privilege_that_is_wrong(governor, setter, value, advice):
    assert governor.trouble() == []

    getattr(governor, setter)(value)

    [finding] = governor.trouble()
    assert advice in finding


@pytest.mark.parametrize(("setter", "value"), [("set_admin_level", "Operator"), ("set_trusted", False)])
def test_slurm_starts_nothing_for_a_portal_with_less(backend, governor, setter, value):
    getattr(governor, setter)(value)

    with pytest.raises(LaunchRefused, match="denied"):
        backend.start("true")


def test_a_run_is_started_read_and_stopped_as_its_owner(backend):
    backend.start_until_ready(f"id -un; trap 'echo saved; exit 0' TERM; echo ready; {STAY} & wait")

    backend.stop()

    report = backend.wait_for_end()
    assert (report.state, report.exit_code, report.noticed) == (RunState.EXITED, 0, True)
    assert backend.log().split() == [ALICE, "ready", "saved"]


def test_an_adopted_job_is_released_signalled_requeued_and_read(lab, slurm, governor):
    script = 'echo "run ${SLURM_RESTART_COUNT:-0}"; [ -z "$SLURM_RESTART_COUNT" ] || exit 0\n'
    script += "chmod 600 slurm-*.out; trap 'echo noticed' USR1; echo ready; while :; do sleep 0.1; done"
    job = lab.adopted(slurm.sbatch(script, "--gpus=1", "--signal=B:USR1@3"))
    lab.until(lambda: "ready" in slurm.output(job.submission_id) and last_run(job).launched)

    runs.drill(actor=lab.alice, job=job)
    lab.until_state(job, "finished")

    assert list(job.runs.order_by("number").values_list("outcome", flat=True)) == ["preempted", "finished"]
    log = governor.read_log(last_run(job).ref).text
    assert log.startswith("run 0\nready\nnoticed\n")
    assert log.endswith("run 1\n")


def test_a_refusal_is_shown_and_a_job_is_withdrawn(lab, slurm, governor):
    job_id = slurm.sbatch("true", "--gpus=1", "--account=vision")

    lab.until(lambda: "REFUSED" in slurm.field(job_id, "Comment"))
    governor.withdraw([job_id])

    slurm.wait_for_state(job_id, "CANCELLED")


def test_the_portals_user_can_hand_the_partition_back(governor, slurm):
    job_id = slurm.sbatch("true", "--gpus=1")
    command = slurm.work / "gpuportal-slurm"
    command.write_text((DEPLOY / "gpuportal-slurm").read_text())

    assert governor.shell(f"sh {command} hand-back governed").stderr == ""
    slurm.wait_for_state(job_id, "COMPLETED")
    assert governor.shell(f"sh {command} take-back governed").stderr == ""
    assert not governor.observe([]).intake.handed_back


def test_the_rule_reaches_researchers_and_nobody_with_power(governor):
    accounts = [ALICE, BOB, "root", "'#0'", "slurm", "munge", SUDOER, STRANGER]

    reached = [name for name in accounts if governor.shell(f"sudo -n -u {name} env -i id").returncode == 0]

    assert reached == [ALICE, BOB]


def test_someone_outside_the_rule_is_told_so(backend):
    with pytest.raises(LaunchRefused, match=f"may not act as {STRANGER}"):
        backend.start("true", unix_account=STRANGER)
    with pytest.raises(BackendError, match=f"may not act as {STRANGER}"):
        backend.log()
