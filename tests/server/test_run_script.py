"""`./run`, in a copy of its own, with a Python that only notes what it is asked to do."""

import shutil
import subprocess

import pytest

from tests.portal_process import ROOT

PYTHON = """#!/bin/sh
echo "$*" >> "$CHECKOUT/calls"
case "$*" in
"-m venv "*) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" ;;
"-m pip install "*) test ! -e "$CHECKOUT/offline" ;;
esac
"""


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "a checkout"
    folder.mkdir()
    shutil.copy(ROOT / "run", folder)
    (folder / "requirements.txt").write_text("django\n")
    (folder / "python3.11").write_text(PYTHON)
    (folder / "python3.11").chmod(0o755)
    return folder


def run(checkout, *arguments, exit_code=0):
    """Return Python's arguments at each call."""
    (checkout / "calls").write_text("")
    environment = {"PATH": f"{checkout}:/usr/bin:/bin", "CHECKOUT": str(checkout)}
    assert subprocess.run([checkout / "run", *arguments], cwd="/", env=environment).returncode == exit_code
    return (checkout / "calls").read_text().replace(f"{checkout}/", "").splitlines()


def installs(calls):
    return sum(call.startswith("-m pip install") for call in calls)


def test_it_installs_once_and_then_only_passes_on_its_arguments(checkout):
    first = run(checkout)

    assert ("-m venv .venv" in first, installs(first), first[-1]) == (True, 1, "manage.py up")
    assert run(checkout, "--port", "9", "--demo") == ["manage.py up --port 9 --demo"]
    assert run(checkout, "test", "-k", "name") == ["-m pytest -k name"]
    assert run(checkout, "manage", "check") == ["manage.py check"]
    assert run(checkout, "tset", exit_code=2) == []


def test_changed_requirements_are_added_to_what_is_there(checkout):
    run(checkout)
    (checkout / ".venv/bin/ruff").touch()
    (checkout / "requirements.txt").write_text("django\ncelery\n")

    assert installs(run(checkout)) == 1
    assert (checkout / ".venv/bin/ruff").exists()


def test_an_install_that_failed_is_tried_again(checkout):
    (checkout / "offline").touch()
    assert "manage.py up" not in run(checkout, exit_code=1)

    (checkout / "offline").unlink()
    assert installs(run(checkout)) == 1
