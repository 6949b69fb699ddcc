"""deploy/install, on a private copy of this machine's files. tests/vm/server has systemd run the units."""

import re
import shutil
import subprocess
from contextlib import ExitStack

import httpx2
import pytest

from scheduling.backends.local.supervisor.scope import NEEDED
from tests.install.conftest import bare_environment, needs, run, running, wait_until_healthy
from tests.waiting import free_port

pytestmark = pytest.mark.install

OVERLAYS = """
set -e
mount -t tmpfs changes "$1"
for folder in /etc /opt /usr/local /var/lib /var/log; do
    mkdir -p "$1/upper$folder" "$1/work$folder"
    mount -t overlay overlay -o "lowerdir=$folder,upperdir=$1/upper$folder,workdir=$1/work$folder" "$folder"
done
printf '#!/bin/sh\\necho "$@" >>/etc/systemctl.log\\n' >/usr/local/bin/systemctl
chmod +x /usr/local/bin/systemctl
echo ready
exec sleep 3600
"""
# A portal and a collector run. It notes which code is installed at each stop and start.
BUSY_SYSTEMCTL = """#!/bin/sh
code=$(cat /opt/gpuportal/lib/*/site-packages/gpuportal/release.txt 2>/dev/null || echo old)
case $1 in
list-units) printf '%-28s loaded active running\\n' gpuportal-collector.service gpuportal-server.service ;;
stop | start | restart) echo "$code: $*" >>/etc/upgrade.log ;;
esac
"""
SET_UP = """
from gpuportal.core.services import people
from gpuportal.core.services.tokens import create_token
from budgets.services import accounts
from scheduling.services import clusters

ada = people.create_first_administrator(username="ada", password="correct horse")
ada = people.change_person(actor=ada, person=ada, unix_account="games")
clusters.create_local_pool(actor=ada, name="gpus", virtual_nodes=1, virtual_gpus=2)
project = accounts.create_account(
    actor=ada, parent=accounts.create_root(actor=ada, name="Lab"), name="vision", is_project=True
)
accounts.set_member(actor=ada, account=project, user=ada)
print(create_token(actor=ada, name="test")[1])
"""


class Machine:
    """Mounts of its own, in which nothing that an installer writes reaches the real machine."""

    def __init__(self, pid):
        self._enter = ["nsenter", f"--target={pid}", "--mount"]
        self._environment = bare_environment() | {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"}

    def run(self, *command):
        return run(*self._enter, *command, env=self._environment)

    def service(self, unit, instance="", *more):
        """Its ExecStart, with its settings and as its user."""
        text = self.run("cat", f"/etc/systemd/system/{unit}").replace("%i", instance)
        lines = dict(re.findall(r"^(\w+)=(.*)", text, re.MULTILINE))
        user = lines.get("User", "root")
        become = f"setpriv --reuid={user} --regid={user} --init-groups"
        script = f'set -a; . {lines["EnvironmentFile"]}; exec {become} {lines["ExecStart"]} "$@"'
        return running(*self._enter, "sh", "-c", script, "sh", *more, env=self._environment | {"HOME": "/"})


@pytest.fixture(scope="module")
def machine(scratch):
    (scratch / "changes").mkdir()
    command = ["unshare", "--mount", "sh", "-c", OVERLAYS, "sh", scratch / "changes"]
    with running(*command, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n", "This needs root, and the overlay file system."
        yield Machine(holder.pid)


def test_one_step_sets_up_a_shared_server_whose_jobs_run_as_their_owners(machine, clone):
    assert "Create the first administrator at" in machine.run(clone / "deploy/install", "server")
    assert "restart gpuportal-server.service" in machine.run("cat", "/etc/systemctl.log")
    token = machine.run("gpuportal-admin", "manage", "shell", "--command", SET_UP).split()[-1]
    url = f"http://127.0.0.1:{(port := free_port())}"

    with machine.service("gpuportal-server.service", "", "--port", port):
        wait_until_healthy(httpx2.Client(base_url=url, trust_env=False))
        as_games = ["runuser", "-u", "games", "--", "env", f"GPUPORTAL_URL={url}", f"GPUPORTAL_TOKEN={token}"]
        job = "id -un; ls /var/lib/gpuportal 2>&1 | grep -c denied"
        assert machine.run(*as_games, "gpuportal", "run", "--follow", job) == "games\n1\n"
        on_a_terminal = ["script", "-qec", "gpuportal shell -- 'echo $(id -un) on a $(tty)'", "/dev/null"]
        assert "games on a /dev/pts/" in machine.run(*as_games, "SHELL=/bin/sh", *on_a_terminal)
        assert "ok       cluster gpus" in machine.run("gpuportal-admin", "doctor")


def test_the_command_that_it_gives_for_a_lost_password_works(machine):
    hint = machine.run("gpuportal-admin", "manage", "welcome").split("If it is lost: sudo ")[1]

    assert "can choose a password at" in machine.run(*hint.replace("USERNAME", "ada").split())


def test_a_logout_is_not_to_delete_the_shared_memory_of_jobs(machine):
    settings = machine.run("systemd-analyze", "cat-config", "systemd/logind.conf")

    assert re.findall(r"^RemoveIPC=(.*)", settings, re.MULTILINE)[-1] == "no"
    assert "kill --signal=HUP systemd-logind.service" in machine.run("cat", "/etc/systemctl.log")


def test_at_boot_the_server_waits_for_accounts_and_for_all_that_a_run_needs(machine):
    unit = machine.run("cat", "/etc/systemd/system/gpuportal-server.service")
    after = " ".join(re.findall(r"^After=(.*)", unit, re.MULTILINE)).split()

    # Every service waits for the local disks.
    assert {"nss-user-lookup.target", *NEEDED} <= {"local-fs.target", *after}


def test_an_upgrade_replaces_no_code_that_runs_and_stops_nothing_until_it_has_it_all(machine, clone, scratch):
    newer = shutil.copytree(clone, scratch / "newer")
    (newer / "gpuportal/release.txt").write_text("new")
    (scratch / "busy").mkdir()
    (scratch / "busy/systemctl").write_text(BUSY_SYSTEMCTL)
    (scratch / "busy/systemctl").chmod(0o755)
    upgrade = f"PATH={scratch}/busy:$PATH {newer}/deploy/install server"

    offline = f"touch /etc/upgrade.log; PIP_NO_INDEX=1 {upgrade} || echo failed; cat /etc/upgrade.log"
    assert machine.run("sh", "-c", offline) == "failed\n"
    machine.run("sh", "-c", upgrade)

    assert machine.run("cat", "/etc/upgrade.log").splitlines() == [
        "old: stop gpuportal-collector.service gpuportal-server.service",
        "new: restart gpuportal-server.service",
        "new: start gpuportal-collector.service gpuportal-server.service",
    ]


def test_the_parts_for_a_login_node_run_and_an_upgrade_keeps_the_data(machine, clone):
    assert "Sign in with your username" in machine.run(clone / "deploy/install", "slurm")
    with machine.service("gpuportal-migrate.service") as migrate:
        assert migrate.wait(120) == 0
    parts = re.findall(r"gpuportal@(\w+)", machine.run("cat", "/etc/systemd/system/gpuportal.target"))

    with ExitStack() as services:
        bind = f"127.0.0.1:{free_port()}"
        for part in parts:
            services.enter_context(machine.service("gpuportal@.service", part, "--bind", bind))
        wait_until_healthy(httpx2.Client(base_url=f"http://{bind}", trust_env=False))


def test_systemd_accepts_every_unit(machine, clone):
    assert "Fill in /etc/gpuportal/collector" in machine.run(clone / "deploy/install", "collector")
    assert machine.run("stat", "--format=%a", "/etc/gpuportal/collector") == "600\n"
    units = [path.name.replace("@", "@web") for path in (clone / "deploy/systemd").iterdir()]
    analyze = needs("systemd-analyze", "apt-get install systemd")
    assert machine.run("sh", "-c", f"{analyze} verify --recursive-errors=no {' '.join(units)} 2>&1") == ""
