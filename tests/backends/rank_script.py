"""Runs rank.sh by itself, as Slurm and Kubernetes do, with this machine's tools or with BusyBox's alone."""

import shutil
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from scheduling.backends.rank import SCRIPT, RankResult, command_arguments
from tests.waiting import wait_for


def send(number, processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Rank:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def result(self):
        return RankResult.parse((self.folder / "result").read_text())

    def wait_until_ready(self):
        wait_for(lambda: "ready" in self.log)
        return self

    def wait_for_end(self):
        self.process.wait(60)
        return self.result

    def processes(self, named=None):
        """Oldest first."""
        script, found = psutil.Process(self.process.pid), []
        for process in sorted([script, *script.children(recursive=True)], key=lambda process: process.pid):
            with suppress(psutil.NoSuchProcess):
                found += [process] if named in (None, process.name()) else []
        return found


class Ranks:
    """The runs of one job."""

    def __init__(self, folder, tools):
        self.folder, self.job_folder, self.started = folder, folder / "job", []
        self._script, self.path = SCRIPT, "/usr/bin:/bin"
        if tools == "busybox":
            self.path = str(folder / "bin")
            (folder / "bin").mkdir()
            busybox = shutil.which("busybox") or pytest.skip("busybox is not installed.")
            subprocess.run([busybox, "--install", "-s", self.path], check=True)
            self._script = SCRIPT.replace(":/usr/bin:/bin", "").replace("/bin/sh", "sh")

    def start(self, command, *, run=1, rank=0, patience=25, **options):
        """`patience` is how many times it looks whether earlier runs have ended."""
        folder = self.folder / f"rank-{len(self.started)}"
        folder.mkdir()
        folder.chmod(0o777)
        (folder / "result").touch()
        (folder / "result").chmod(0o666)
        arguments = [*command_arguments(command), "", self.job_folder]
        arguments += [folder / name for name in ("own", "order", "result")]
        variables = {"PATH": self.path, "GPUPORTAL_RUN": str(run), "GPUPORTAL_NODE_RANK": str(rank)}
        with (folder / "log").open("a") as log:
            process = subprocess.Popen(
                ["sh", "-c", self._script.replace("seq 25", f"seq {patience}"), "rank", *arguments],
                env=variables,
                stdout=log,
                stderr=log,
                cwd="/",
                **options,
            )
        self.started.append(Rank(process, folder))
        return self.started[-1]

    def kill(self):
        for rank in self.started:
            if rank.process.poll() is None:
                send(signal.SIGKILL, rank.processes())
                rank.process.wait()
