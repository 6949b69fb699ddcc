"""The client, the command and the job module, without the server."""

import json
import os
import subprocess

import pytest

from gpuportal import __version__
from tests.install.conftest import SYSTEM_PYTHON, bare_environment, run
from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess

pytestmark = pytest.mark.install

# Name another to try it, such as the oldest that client/pyproject.toml allows.
PYTHON = os.environ.get("RESEARCHERS_PYTHON", SYSTEM_PYTHON)
SCRIPT = """
import sys
from gpuportal.client import Portal

portal = Portal()
job = portal.submit([sys.executable, "-c", "from gpuportal import job; print('run', job.run_number())"])
print(*job.logs(follow=True), job.wait().state)
print(*(job.name for job in portal.sweep("true", {"N": range(2)}).wait()), portal.budgets()[0].pool)
"""


def pip(venv, *arguments):
    return run(venv / "bin/pip", "--disable-pip-version-check", *arguments, env=bare_environment())


def installed(venv):
    return {each["name"].lower(): each["version"] for each in json.loads(pip(venv, "list", "--format=json"))}


@pytest.fixture(scope="module")
def light(scratch, clone):
    run(PYTHON, "-m", "venv", venv := scratch / "light")
    pip(venv, "install", f"git+file://{clone}#subdirectory=client")
    return venv


def test_it_is_small_and_typed(light):
    packages = installed(light)

    assert packages["gpuportal"] == f"{__version__}+client"
    assert not {"django", "celery", "plotly"} & packages.keys()
    assert len(packages) <= 20
    assert list(light.glob("lib/*/site-packages/gpuportal/py.typed"))


@pytest.mark.parametrize("command", ["up", "manage", "collect"])
def test_a_servers_command_says_which_install_it_needs(light, command):
    result = subprocess.run([light / "bin/gpuportal", command], env=bare_environment(), capture_output=True)

    assert result.returncode == 1
    assert result.stderr.startswith(f"gpuportal: `{command}` is for those who run the portal".encode())


def test_the_client_the_command_and_the_job_module_work(light, tmp_path):
    (tmp_path / "job.yaml").write_text("command: echo from a file")
    with PortalProcess() as portal:
        live = LiveLab(portal, "local", {"virtual_nodes": 1, "virtual_gpus": 4})
        here = {"env": {"PATH": os.environ["PATH"]} | live.environment_of("alice"), "cwd": tmp_path}

        assert run(light / "bin/python", "-c", SCRIPT, **here) == "run 1 finished\nN=0 N=1 h100\n"
        assert run(light / "bin/gpuportal", "run", "--file", "job.yaml", "-f", **here) == "from a file\n"
        assert run(light / "bin/gpuportal", "jobs", "--all", **here).count("exit code 0") == 4


def test_either_install_replaces_the_other_and_leaves_nothing_behind(scratch, clone):
    run(SYSTEM_PYTHON, "-m", "venv", venv := scratch / "both")
    (packages,) = venv.glob("lib/*/site-packages")

    for folder, has_server in (("#subdirectory=client", False), ("", True), ("#subdirectory=client", False)):
        pip(venv, "install", "--no-deps", f"git+file://{clone}{folder}")
        assert len(list(packages.glob("gpuportal*.dist-info"))) == 1
        assert (packages / "gpuportal/client/portal.py").exists()
        assert {(packages / path).exists() for path in ("scheduling", "gpuportal/settings.py")} == {
            has_server
        }

    pip(venv, "uninstall", "--yes", "gpuportal")
    assert list(venv.rglob("gpuportal*")) == []
