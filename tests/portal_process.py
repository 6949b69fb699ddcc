"""Starts the real product for a test, with a scratch data folder and a free port.

with PortalProcess() as portal:
    page.goto(portal.url)
    portal.restart()
"""

import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg

from scheduling.backends.local import LocalBackend
from scheduling.backends.protocol import Notice, RunRef, RunState
from tests.empty_database import put_empty_database
from tests.waiting import wait_for

ROOT = Path(__file__).resolve().parent.parent
START_TIMEOUT_S = 120
# Each part, and an argument that only it has.
PARTS = {
    "web": "gunicorn",
    "dispatch": "--hostname=dispatch@%h",
    "forecast": "--hostname=forecast@%h",
    "beat": "beat",
}


class PortalProcess:
    """`manage.py up`. Leaving the block stops it, kills its jobs and removes all that it stored."""

    def __init__(
        self,
        *,
        demo=False,
        environment=None,
        python=sys.executable,
        data_dir=None,
        source=ROOT,
        started=True,
        migrates=False,
    ):
        # The checkout that it runs from, which may be changed between starts.
        self.source = source
        self.demo = demo
        self.port = 0
        self.process = None
        self._python = python
        self._started = started
        # Whether it makes its tables itself, as at a lab's first start.
        self._migrates = migrates or demo or data_dir or source != ROOT
        self._given_data_dir = data_dir
        self._extra_environment = environment or {}

    def __enter__(self):
        with ExitStack() as cleanup:
            self._scratch = Path(tempfile.mkdtemp(prefix="gpuportal-test-"))
            self._scratch.chmod(0o755)  # for the other Unix users of isolated mode
            cleanup.callback(shutil.rmtree, self._scratch)
            (self._scratch / "output").touch()
            data_dir = self._given_data_dir or self._scratch / "data"
            self.data_dir = data_dir / "demo" if self.demo else data_dir
            self.environment = {**_inherited_environment(), "GPUPORTAL_DATA_DIR": str(data_dir)}
            server_url = "DATABASE_URL" not in self._extra_environment and os.environ.get("DATABASE_URL")
            if server_url and not self.demo:
                self.environment["DATABASE_URL"] = cleanup.enter_context(scratch_database(server_url))
            self.environment |= self._extra_environment
            if not (self._migrates or self.environment.get("DATABASE_URL")):
                put_empty_database(data_dir)

            cleanup.callback(kill_runs, self.data_dir / "local")
            cleanup.callback(self._print_output)
            cleanup.callback(self.stop)
            if self._started:
                self.start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def output(self):
        """All that it has printed, over every start."""
        return (self._scratch / "output").read_text(errors="replace")

    def start(self):
        """Return once it has printed its address, which it does when /healthz answers 200."""
        command = [self._python, self.source / "manage.py", "up", "--port", str(self.port)]
        with (self._scratch / "output").open("a") as output:
            already_printed = len(self.output)
            self.process = subprocess.Popen(
                [*command, "--demo"] if self.demo else command,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

        def announcement():
            assert self.process.poll() is None, f"The portal did not start:\n{self.output}"
            return re.search(r"running at http://127\.0\.0\.1:(\d+)\n", self.output[already_printed:])

        self.port = int(wait_for(announcement, START_TIMEOUT_S)[1])

    def stop(self, signal_number=signal.SIGTERM):
        """Return its exit code. Its jobs keep running."""
        if self.process is None:
            return None
        self.process.send_signal(signal_number)
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()

    def restart(self):
        """On the same port and data."""
        self.stop()
        self.start()

    def manage(self, *arguments):
        """Run a management command on this portal's data, and return what it prints."""
        environment = {**self.environment, "GPUPORTAL_DATA_DIR": str(self.data_dir)}
        if self.demo:
            environment |= {"GPUPORTAL_DEMO": "1"}
            for name in ("DATABASE_URL", "REDIS_URL"):
                environment.pop(name, None)
        command = [self._python, self.source / "manage.py", *arguments]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def part(self, name):
        """The process of one of PARTS, or None while it is down."""
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                if PARTS[name] in child.cmdline():
                    return child
        return None

    def _print_output(self):
        # Always, because a fixture is not told that its test failed. Pytest shows it only if it did.
        print(f"--- the portal's output ---\n{self.output}")


def kill_runs(state_dir):
    """Jobs outlive their portal on purpose, so a test has to end them."""
    backend = LocalBackend(state_dir=state_dir, isolated=False, virtual_nodes=1)
    now = datetime.now(UTC)
    runs = [RunRef(folder.name, "", "", ranks=1, decided_at=now) for folder in state_dir.glob("runs/*")]
    for run in runs:
        backend.stop(Notice(run, "", now))
    active = {RunState.STARTING, RunState.RUNNING}
    wait_for(lambda: not any(run.state in active for run in backend.observe(runs).runs.values()))


def _inherited_environment():
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GPUPORTAL_") and name != "DJANGO_SETTINGS_MODULE"
    }


@contextmanager
def scratch_database(server_url):
    name = f"gpuportal_test_{secrets.token_hex(6)}"
    server = urlsplit(server_url)

    def url_of(database):
        return f"{server.scheme}://{server.netloc}/{database}" + (f"?{server.query}" if server.query else "")

    def execute(statement):
        with psycopg.connect(url_of("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    execute(f"CREATE DATABASE {name}")
    try:
        yield url_of(name)
    finally:
        execute(f"DROP DATABASE {name} WITH (FORCE)")
