"""The source of each release, and running a script on it or on today's."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.portal_process import ROOT

RELEASES = [
    "f5154f2",
]


def unpack(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.fail(
            f"These tests need the released commit {commit}. Use a clone with the whole history, "
            f"or run `git fetch --unshallow`. Git said: {archive.stderr.decode().strip()}",
            pytrace=False,
        )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def run_inside(source, script, environment, **given):
    """Run a script of inside/, which reads `given` and prints its result, both as JSON."""
    path = Path(__file__).parent / "inside" / script
    code = f"import runpy; runpy.run_path({str(path)!r}, run_name='__main__')"
    result = subprocess.run(
        [sys.executable, source / "manage.py", "shell", "--verbosity=0", "--no-imports", "--command", code],
        cwd=source,
        env=environment,
        input=json.dumps(given),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, f"{script} failed in {source}:\n{result.stderr}"
    return json.loads(result.stdout)
