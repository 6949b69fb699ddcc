"""The portal as `deploy/install` puts it on the machine, used through its API."""

import json
from contextlib import suppress

import httpx2

from tests.install.conftest import SYSTEM_PYTHON, bare_environment, copy_working_tree, run
from tests.live_lab import CallFailed, LabApi
from tests.release.sources import unpack
from tests.vm.server.hardware import PROXY_PORT
from tests.waiting import wait_for

PATIENCE_S = 3600
# The machine has no network, and would take most of an hour to unpack and compile the release's dependencies.
# tests/install has the installer make its virtual environment from nothing.
PREPARE = """
set -e
mount -t tmpfs opt /opt
"$1" -m venv /opt/gpuportal
pip="/opt/gpuportal/bin/pip --quiet --disable-pip-version-check"
$pip install --constraint release/requirements.txt ./release tzdata # which the release forgot to ask for
$pip uninstall --yes gpuportal
$pip wheel --wheel-dir wheels --constraint today/requirements.txt ./today hatchling
rm wheels/gpuportal-*
tar -C /opt -cf opt.tar gpuportal
"""
FILES = {
    "/etc/pip.conf": "[global]\nno-index = yes\nfind-links = /shared/wheels\n",
    "/etc/systemd/system/proxy.socket": (
        f"[Socket]\nListenStream={PROXY_PORT}\n[Install]\nWantedBy=sockets.target\n"
    ),
    "/etc/systemd/system/proxy.service": (
        "[Service]\nExecStart=/lib/systemd/systemd-socket-proxyd 127.0.0.1:8000\n"
    ),
}
# In the release's words, with the cast of its own tests.
SET_UP = """
import json, sys
sys.path.append("/shared/release")
from gpuportal.core import people
from gpuportal.core.tokens import create_token
from tests.lab import Lab

lab = Lab()
for account in (lab.language, lab.chat, lab.vision):
    lab.fund(account, 1.5)
for person, unix_account in ((lab.alice, "ada"), (lab.bob, "grace")):
    people.change_person(actor=lab.director, person=person, unix_account=unix_account)
cast = (lab.director, lab.alice, lab.bob)
print(json.dumps({person.username: create_token(actor=person, name="test")[1] for person in cast}))
"""


def lay_out(shared, release):
    """Both checkouts, and the packages that they need."""
    (shared / "release").mkdir()
    unpack(release, shared / "release")
    copy_working_tree(shared / "today")
    # In mounts of its own, so that the host's /opt is left alone.
    run("unshare", "--mount", "sh", "-c", PREPARE, "sh", SYSTEM_PYTHON, cwd=shared, env=bare_environment())


class InstalledPortal:
    """/shared/release and /shared/today are the checkouts to install from."""

    def __init__(self, machine):
        self.machine = machine
        self.url = f"http://127.0.0.1:{machine.ports[PROXY_PORT]}"

    def prepare(self):
        for path, text in FILES.items():
            self.machine.put(path, text)
        self.run("tar -C /opt -xf /shared/opt.tar && systemctl enable --now proxy.socket")

    def run(self, command, **options):
        return self.machine.run(command, timeout_s=PATIENCE_S, **options)

    def set_up_lab(self):
        self.machine.put("/tmp/lab.py", SET_UP)
        printed = self.run('gpuportal-admin manage shell --no-imports --command "$(cat /tmp/lab.py)"')
        self.lab = LabApi(self, json.loads(printed.splitlines()[-1]), timeout_s=300)

    def wait_for(self, condition):
        """The portal may be starting meanwhile."""

        def holds():
            with suppress(httpx2.TransportError, CallFailed):
                return condition()

        return wait_for(holds, PATIENCE_S, every_s=10)

    def wait_until_healthy(self):
        self.wait_for(lambda: httpx2.get(f"{self.url}/healthz", trust_env=False, timeout=300).is_success)

    def log(self, job):
        return self.lab.get(f"jobs/{job}/log/?start=0")["text"]

    def wait_for_run(self, job, number):
        """For a job that prints which run it is. Return all of its runs."""
        self.wait_for(lambda: f"run {number} " in self.log(job))
        return self.lab.runs(job)
