"""The portal's four programs as a production site runs them, on a copy of the lab."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection

import psutil
import time_machine

from scheduling.models import Dispatcher

from . import databases
from .lab.size import NOW, Size

PARTS = ("web", "dispatcher", "worker", "beat")
LONGEST_START_S = 180


@dataclass(frozen=True)
class Portal:
    port: int
    processes: dict[str, psutil.Process]

    def connect(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self.port, timeout=60)

    @cached_property
    def pids(self) -> list[tuple[str, int]]:
        """Each process with its part. A web worker that is replaced later is a fault, and is not followed."""
        # Not the worker's children, which are forecasts and soon end.
        web_workers = [("web", each.pid) for each in self.processes["web"].children()]
        return [*((part, process.pid) for part, process in self.processes.items()), *web_workers]


@contextmanager
def running(size: Size, **environment: str) -> Iterator[Portal]:
    """Its clock, and this process's, go on from the moment at which the lab was built."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with databases.copy_of(size) as database, ExitStack() as stack:
        environment |= {
            "DATABASE_URL": databases.url_of(database),
            "LOAD_CLOCK_OFFSET_S": str(NOW.timestamp() - time.time()),
        }
        # As after a restart of the machine. Otherwise the dispatcher would find that the clock was set back.
        Dispatcher.objects.update(boot_id="")
        stack.enter_context(time_machine.travel(NOW))
        portal = Portal(
            port, {part: stack.enter_context(_serving(part, port, environment)) for part in PARTS}
        )
        _wait_until_healthy(portal)
        yield portal


@contextmanager
def _serving(part: str, port: int, environment: dict[str, str]) -> Iterator[psutil.Process]:
    command = [sys.executable, "manage.py", "serve", part, f"--bind=127.0.0.1:{port}"]
    # PostgreSQL then knows which part each of its connections serves.
    named = os.environ | environment | {"PGAPPNAME": part}
    with subprocess.Popen(command, cwd=databases.ROOT, env=named) as child:
        try:
            yield psutil.Process(child.pid)
        finally:
            child.kill()


def _wait_until_healthy(portal: Portal) -> None:
    """And until the dispatcher has stored a plan of its own."""
    deadline, built_plan = time.monotonic() + LONGEST_START_S, databases.version_of_plan()
    while time.monotonic() < deadline:
        with suppress(OSError):
            web = portal.connect()
            web.request("GET", "/healthz")
            if web.getresponse().status == 200 and databases.version_of_plan() != built_plan:
                return
        time.sleep(0.5)
    sys.exit(f"The portal was not healthy after {LONGEST_START_S} s.")
