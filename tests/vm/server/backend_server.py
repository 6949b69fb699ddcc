"""Calls the local backend inside the machine, through remote_backend.py."""

import compileall
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from scheduling.backends.local.nvml import pynvml
from scheduling.backends.protocol import BackendError
from tests.backends.harness import Harness
from tests.vm.machine import ROOT
from tests.vm.server import remote_backend
from tests.waiting import wait_for

UNIT = """
[Service]
Environment=PYTHONPATH=/shared/source
ExecStart=/usr/bin/python3 /shared/source/remote_backend.py /shared/key
KillMode=process
CPUWeight=10000
[Unit]
RequiresMountsFor=/shared
"""


class Server:
    """A machine with the local backend, but no portal."""

    def __init__(self, machine):
        source, key = machine.shared / "source", secrets.token_bytes(16)
        for package in ("scheduling", "gpuportal"):
            shutil.copytree(ROOT / package, source / package, dirs_exist_ok=True)
        for file in (pynvml.__file__, remote_backend.__file__):
            shutil.copy(file, source)
        compileall.compile_dir(source / "scheduling/backends", quiet=1)
        compileall.compile_dir(source, maxlevels=0, quiet=1)
        (machine.shared / "key").write_bytes(key)
        machine.put("/etc/systemd/system/backend.service", UNIT)
        machine.run("systemctl daemon-reload && sync")
        self.machine = machine
        self._line = remote_backend.Line(("127.0.0.1", machine.ports[remote_backend.PORT]), authkey=key)

    def start_backend(self):
        def answers():
            with suppress(OSError, EOFError):
                self._line.connect()
                return True

        self.machine.run("systemctl restart backend")
        wait_for(answers, 300, every_s=1)

    def inside(self):
        return self._line.inside()

    def cluster(self, **options):
        name = f"test{secrets.token_hex(3)}"
        options = {"state_dir": Path("/var/lib", name, "local"), "isolated": True} | options
        return SlowHarness(RemoteBackend(self, options), unix_account="ada", key_prefix=f"{name}-")


class RemoteBackend:
    def __init__(self, server, options):
        self._server, self._options = server, options

    def __getattr__(self, method):
        return lambda *arguments, **keywords: self._server.inside().call(
            self._options, method, arguments, keywords
        )


class SlowHarness(Harness):
    def wait_for(self, condition):
        return wait_for(condition, 300, every_s=3)

    def start(self, command, key="run-1", **changes):
        """As the dispatcher does, it tries again if a supervisor is too slow to answer."""
        launch = self.launch(command, key, **changes)

        def has_started():
            with suppress(BackendError):
                self.backend.start(launch)
                return True

        self.wait_for(has_started)

    def kill_all(self):
        for key in [key for key in self.refs if self.report(key)]:
            self.stop(key, grace_s=0)
            self.wait_for_end(key)
