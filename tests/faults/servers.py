"""A PostgreSQL and a Redis of the test's own, since it crashes them."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
import redis

from tests.waiting import free_port, wait_for


class PostgreSQL:
    def __init__(self, folder):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name))
        self._programs = found[-1] if found else pytest.fail("This needs Debian's postgresql.", pytrace=False)
        self._folder, self._port = folder, free_port()
        self.url = f"postgres://portal@127.0.0.1:{self._port}/postgres"
        folder.mkdir()
        shutil.chown(folder, "postgres")
        self._run("initdb", "--username=portal", "--auth=trust", "--encoding=UTF8", "--no-sync")

    def start(self):
        # A crash of the server alone loses nothing that the kernel has, so the disk need not be waited for.
        options = f"-p {self._port} -k {self._folder} -c listen_addresses=127.0.0.1 -c fsync=off"
        self._run("pg_ctl", "start", "--log", self._folder / "log", "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments, "-D", self._folder]
        subprocess.run(command, user="postgres", cwd="/", check=True, stdout=subprocess.DEVNULL)


class Redis:
    def __init__(self, folder):
        self._folder, self._port, self._process = folder, free_port(), None
        self.url = f"redis://127.0.0.1:{self._port}/0"

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self._port), "--dir", self._folder, "--save", ""]
        self._process = subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL)
        wait_for(self._answers)

    def empty(self, pattern="*"):
        with redis.Redis.from_url(self.url) as client:
            keys = client.keys(pattern)
            if keys:
                client.delete(*keys)

    def crash(self):
        self._process.kill()
        self._process.wait()

    def _answers(self):
        with suppress(redis.ConnectionError), redis.Redis.from_url(self.url) as client:
            return client.ping()
