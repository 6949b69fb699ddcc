import io
import re
import subprocess
import sys

import pytest

from gpuportal.cli import build_parser
from gpuportal.client import logins
from gpuportal.core.services.tokens import create_token, live_tokens
from tests.cli.conftest import URL
from tests.portal_process import ROOT


def test_signing_in_through_the_browser_and_out_again(lab, gpuportal, browse, monkeypatch, capsys):
    def agree_meanwhile(_):
        path = re.search(rf"{URL}(\S+)", capsys.readouterr().err)[1]
        assert "Whoever made the address" in browse(lab.alice).get(path).text
        assert not live_tokens().exists()
        browse(lab.alice).post(path, {"name": "laptop", "days": 30})
        assert "has been used" in browse(lab.bob).post(path, {"name": "mine", "days": 30}).text

    monkeypatch.setattr("time.sleep", agree_meanwhile)

    assert gpuportal(None, "login", f"{URL}/").out == f"Signed in to {URL} as alice, until 2027-03-31.\n"
    assert logins.login_file().stat().st_mode & 0o777 == 0o600
    assert gpuportal(None, "jobs").code == 0

    assert gpuportal(None, "logout").code == 0
    assert not live_tokens().exists()
    assert gpuportal(None, "jobs").code == 4


def test_a_stored_token_goes_to_no_other_portal(lab, gpuportal, wire, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(create_token(actor=lab.alice, name="mine")[1] + "\n"))
    assert gpuportal(None, "login", URL, "--with-token").code == 0
    wire.calls.clear()

    monkeypatch.setenv("GPUPORTAL_URL", "http://127.0.0.1:1")
    result = gpuportal(None, "jobs")

    assert (result.code, wire.calls) == (4, [])
    assert "Run `gpuportal login http://127.0.0.1:1`" in result.err


def test_each_kind_of_failure_has_its_exit_code_and_its_json(lab, gpuportal, wire, monkeypatch):
    refused = gpuportal(lab.alice, "why", 999, "--json")
    assert (refused.code, refused.json["error"]["code"]) == (1, "not_found")
    assert refused.err == "gpuportal: There is no job 999.\n"
    assert gpuportal(lab.alice, "why", "twelve").code == 2

    monkeypatch.setenv("GPUPORTAL_URL", URL)
    monkeypatch.setenv("GPUPORTAL_TOKEN", "gpu_revoked")
    assert (gpuportal(None, "jobs").code, gpuportal(None, "login", "portal").code) == (4, 1)

    wire.is_down = True
    down = gpuportal(lab.alice, "jobs", "--json")
    assert (down.code, down.json["error"]["code"]) == (3, "unreachable")


def test_it_starts_without_any_heavy_library():
    code = "import sys, gpuportal.cli as cli; cli.build_parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert {"django", "celery", "httpx2", "rich", "yaml"} & set(loaded) == set()


def test_every_command_has_help_and_is_in_the_manual(gpuportal):
    (commands,) = (action.choices for action in build_parser()._actions if action.choices)
    manual = (ROOT / "docs" / "guides" / "terminal.md").read_text()
    assert [name for name in commands if not re.search(rf"`{name}\b", manual)] == []
    for name in commands.keys() - {"manage"}:
        assert gpuportal(None, name, "--help").out.startswith(f"usage: gpuportal {name}")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("gpuportal dr", {"drain", "drill"}),
        ("gpuportal run --project ", {"language/chat"}),
        ("gpuportal drain ", {"n1", "n2"}),
    ],
)
def test_tab_completes(lab, wire, monkeypatch, line, offered):
    import argcomplete

    monkeypatch.setenv("GPUPORTAL_URL", URL)
    monkeypatch.setenv("GPUPORTAL_TOKEN", create_token(actor=lab.alice, name="test")[1])
    for name, value in {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line))}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(argcomplete.CompletionFinder, "_init_debug_stream", lambda _: None)
    output = io.StringIO()

    argcomplete.autocomplete(
        build_parser(), always_complete_options=False, output_stream=output, exit_method=lambda _: None
    )

    assert set(output.getvalue().split()) == offered
