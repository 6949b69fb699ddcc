import json
from dataclasses import dataclass
from functools import partial

import httpx2
import pytest
from django.test import Client

from gpuportal.cli import main
from gpuportal.core.services.tokens import create_token

URL = "http://localhost"


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Wire:
    """Carries the command's calls to the portal in this process, and can lose an answer or a call."""

    def __init__(self):
        self.calls, self.answers_to_lose, self.is_down = [], 0, False

    def __call__(self, request):
        if self.is_down:
            raise httpx2.ConnectError("Connection refused")
        self.calls.append(f"{request.method} {request.url.path.removeprefix('/api/v1/')}")
        headers = {name: value for name, value in request.headers.items() if not name.startswith("content-")}
        answer = Client().generic(
            request.method,
            request.url.raw_path.decode(),
            request.content,
            "application/json",
            headers=headers,
        )
        if request.method == "POST" and self.answers_to_lose:
            self.answers_to_lose -= 1
            raise httpx2.ReadTimeout("timed out")
        return httpx2.Response(answer.status_code, content=answer.getvalue(), headers=dict(answer.headers))


@pytest.fixture
def wire(monkeypatch, tmp_path):
    wire = Wire()
    monkeypatch.setattr(
        httpx2, "Client", partial(httpx2.Client, transport=httpx2.MockTransport(wire), trust_env=False)
    )
    monkeypatch.setattr("gpuportal.client.connection.PAUSES_BETWEEN_TRIES_S", (0, 0))
    monkeypatch.setattr("gpuportal.cli.commands.jobs.ALTERNATIVES_PATIENCE_S", 0)
    monkeypatch.chdir(tmp_path)  # or each submission would record this repository
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name in ("GPUPORTAL_URL", "GPUPORTAL_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    return wire


@pytest.fixture
def gpuportal(lab, wire, monkeypatch, capsys):
    """`gpuportal(user, "jobs", "--all")` runs as that person, or with None as whoever signed in."""

    def run(user, *arguments):
        with monkeypatch.context() as patch:
            if user:
                patch.setenv("GPUPORTAL_URL", URL)
                patch.setenv("GPUPORTAL_TOKEN", create_token(actor=user, name="test")[1])
            try:
                code = main([str(each) for each in arguments])
            except SystemExit as exit:
                code = exit.code
        return Result(code, *capsys.readouterr())

    return run
