"""The real `manage.py up`. A start takes seconds, so each test makes the most of one."""

import itertools
import os
import signal
import socket
import subprocess
import sys
import sysconfig
from contextlib import suppress

import psutil
import pytest
from django.core.management import CommandError

from gpuportal.management.commands.up import Command
from gpuportal.server.children import Child
from gpuportal.server.health import is_healthy
from gpuportal.server.restarting import Restarter
from tests.portal_process import PARTS, ROOT, PortalProcess
from tests.waiting import is_running, wait_for

pytestmark = pytest.mark.live


def pids_below(portal):
    return [process.pid for process in psutil.Process(portal.process.pid).children(recursive=True)]


def python_for(user):
    """This Python may lie in a private home. The system's, of the same version, can use our packages."""
    for python in (sys.executable, f"/usr/bin/python{sysconfig.get_python_version()}"):
        command = [python, "-c", "import django, gpuportal"]
        environment = {"PYTHONPATH": os.pathsep.join([sysconfig.get_path("purelib"), str(ROOT)])}
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run(command, env=environment, user=user, group=user, extra_groups=[], check=True)
            return python, environment
    pytest.skip(f"The Unix user {user} cannot reach this checkout, or a Python to run it.")


def test_it_runs_alone_on_its_folder_restarts_dead_parts_and_leaves_none_behind():
    with PortalProcess(migrates=True) as portal:
        assert portal.part("forecast").nice() > portal.part("dispatch").nice()

        assert f"{portal.url}/welcome/" in portal.manage("welcome")

        command = [sys.executable, ROOT / "manage.py", "up", "--port", "0"]
        second = subprocess.run(command, env=portal.environment, capture_output=True, text=True, timeout=60)
        assert second.returncode == 1
        assert "already running" in second.stderr

        web_server = portal.part("web")
        web_workers = web_server.children()
        web_server.kill()
        wait_for(lambda: "The web server was killed by signal 9" in portal.output)
        wait_for(lambda: is_healthy(portal.port))
        assert not any(is_running(worker.pid) for worker in web_workers)

        pids = pids_below(portal)
        portal.stop(signal.SIGKILL)
        wait_for(lambda: not any(map(is_running, pids)))

        portal.start()
        pids = pids_below(portal)
        assert portal.stop(signal.SIGINT) == 0
        assert not any(map(is_running, pids))
        assert not (portal.data_dir / "port").exists()
        assert "Traceback" not in portal.output


@pytest.mark.skipif(os.geteuid() != 0, reason="Isolated mode needs root.")
def test_in_isolated_mode_only_the_dispatch_worker_is_root():
    python, environment = python_for("bin")
    environment |= {"GPUPORTAL_JOB_MODE": "isolated", "GPUPORTAL_SERVICE_USER": "bin"}
    environment["REDIS_URL"] = ""  # so that both Unix users have to share the broker's folder

    with PortalProcess(python=python, environment=environment, migrates=True) as portal:
        users = {name: portal.part(name).username() for name in PARTS}

        assert users == {"web": "bin", "dispatch": "root", "forecast": "bin", "beat": "bin"}
        assert portal.data_dir.owner() == "bin"
        assert "Traceback" not in portal.output


def test_it_gives_up_on_a_part_that_never_starts():
    hurried_clock = itertools.count(step=10).__next__
    restarter = Restarter({"beat": Child(["-c", "raise SystemExit(1)"], {})}, print, hurried_clock)

    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(CommandError, match="The beat does not start"):
            Command().wait_until_healthy(restarter, port=not_listening.getsockname()[1])
