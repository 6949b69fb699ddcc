"""The real `gpuportal` command, in a process of its own, against a running portal."""

import os
import pty
import select
import subprocess
import sys
import termios

from tests.portal_process import ROOT
from tests.waiting import wait_for


class Terminal:
    def __init__(self, live, folder, username="alice", **variables):
        self.folder = folder
        self.environment = {
            **{name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ},
            "PYTHONPATH": str(ROOT),
            **live.environment_of(username),
            **variables,
        }

    def start(self, *arguments, **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        } | options
        command = [sys.executable, "-m", "gpuportal", *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, text=True, **options)

    def run(self, *arguments):
        process = self.start(*arguments)
        out, err = process.communicate(timeout=120)
        assert process.returncode == 0, err
        return out


class Screen:
    """A command on a pseudo-terminal."""

    def __init__(self, terminal, *arguments):
        self.keyboard, self.device = pty.openpty()
        termios.tcsetwinsize(self.device, (30, 100))
        self.process = terminal.start(*arguments, stdin=self.device, stdout=self.device, stderr=self.device)
        self.text = ""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        print(self.text)
        os.close(self.keyboard)
        os.close(self.device)

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def expect(self, text, patience_s=60):
        def is_shown():
            while select.select([self.keyboard], [], [], 0)[0]:
                self.text += os.read(self.keyboard, 65536).decode(errors="replace")
            return text in self.text

        wait_for(is_shown, patience_s)
