import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest

from tests.portal_process import ROOT, scratch_database
from tests.waiting import wait_for

# Unlike one in a home, every Unix user can run it.
SYSTEM_PYTHON = "/usr/bin/python3"


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def bare_environment():
    """With whatever tells pip where packages are, but nothing of the portal's or of this checkout's."""
    ours = ("GPUPORTAL_", "DJANGO_", "PYTHON", "DATABASE_URL", "REDIS_URL")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}


def copy_working_tree(folder):
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)


def needs(program, how):
    return shutil.which(program) or pytest.fail(f"This needs {program}: {how}", pytrace=False)


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_until_healthy(client):
    def is_healthy():
        with suppress(httpx2.TransportError):
            return client.get("/healthz").status_code == 200

    wait_for(is_healthy, 180)


@pytest.fixture(scope="session")
def scratch():
    with tempfile.TemporaryDirectory(prefix="gpuportal-install-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(scope="session")
def clone(scratch):
    """A repository whose one commit is the working tree, with what is not yet committed."""
    folder = scratch / "clone"
    copy_working_tree(folder)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], [*author, "commit", "--message", "All"]):
        run("git", *step, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def venv(scratch, clone):
    """Has the product, from a wheel that is built of only what the Docker image is."""
    context, venv = scratch / "context", scratch / "venv"
    context.mkdir()
    wanted = [line[1:] for line in (clone / ".dockerignore").read_text().splitlines() if line.startswith("!")]
    run("cp", "-r", *wanted, context, cwd=clone)
    run(SYSTEM_PYTHON, "-m", "venv", venv)
    pip = [venv / "bin/pip", "--quiet"]
    run(*pip, "wheel", "--no-deps", "--wheel-dir", scratch, context, env=bare_environment())
    run(
        *pip,
        "install",
        "--constraint",
        context / "requirements.txt",
        *scratch.glob("*.whl"),
        env=bare_environment(),
    )
    shutil.rmtree(context)
    return venv


@pytest.fixture
def database_url():
    if not (os.environ.get("DATABASE_URL") and os.environ.get("REDIS_URL")):
        pytest.fail("This needs DATABASE_URL and REDIS_URL. .ci/servers.sh starts both.", pytrace=False)
    with scratch_database(os.environ["DATABASE_URL"]) as url:
        yield url
