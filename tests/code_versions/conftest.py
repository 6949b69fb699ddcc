import os
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from django.test import Client

from scheduling.backends.one_program import shell_line
from scheduling.models import Run
from tests.cli.conftest import gpuportal, wire  # noqa: F401
from tests.client.conftest import connect, portal  # noqa: F401
from tests.code_versions.project import Project


@pytest.fixture
def project(wire, tmp_path, monkeypatch):  # noqa: F811
    project = Project(tmp_path / "my project")
    monkeypatch.chdir(project.folder)
    return project


class Relay(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = Client().generic(self.command, self.path, body, "text/plain")
        self.send_response(answer.status_code)
        self.send_header("Content-Length", str(len(answer.content)))
        self.end_headers()
        self.wfile.write(answer.content)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Node:
    """Runs the lab's launches in a real shell. Its calls are served in the test's own transaction."""

    def __init__(self, lab, server, folder):
        self.lab, self.server, self.folder = lab, server, folder
        self.variables = {}

    def folder_of(self, job):
        return self.folder / str(job.id)

    def run(self, job):
        """Return the exit code and the log of the job's live run."""
        self.lab.dispatch()
        launch = self.lab.cluster.launches[Run.objects.live().get(job=job.id).key]
        (work := self.folder_of(job) / "work").mkdir(parents=True, exist_ok=True)
        variables = {
            "PATH": os.environ["PATH"],
            **launch.environment,
            "GPUPORTAL_NODE_RANK": "0",
            "GPUPORTAL_CHECKPOINT_DIR": str(self.folder_of(job) / "checkpoints"),
            "GPUPORTAL_NOTICE_FILE": str(self.folder_of(job) / "notice"),
            "no_proxy": "127.0.0.1",
            **self.variables,
        }
        command = ["/bin/sh", "-c", shell_line(launch.command)[0]]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(
            command, cwd=launch.working_directory or work, env=variables, **output
        ) as shell:
            while shell.poll() is None:
                self.server.handle_request()
            return shell.returncode, shell.stdout.read()


@pytest.fixture
def node(lab, settings, tmp_path):
    lab.fund_halves()
    with HTTPServer(("127.0.0.1", 0), Relay) as server:
        server.timeout = 0.01
        settings.PORTAL_URL = f"http://127.0.0.1:{server.server_port}"
        yield Node(lab, server, tmp_path / "jobs")
