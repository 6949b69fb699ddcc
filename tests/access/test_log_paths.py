"""A log's path is its job's to change. tests/backends and tests/slurm try links with real jobs too."""

import os
import subprocess
from types import SimpleNamespace

import pytest

from scheduling.backends.local.supervisor.logs import LogWriter, read_bytes
from scheduling.backends.protocol import RunRef
from scheduling.backends.slurm.run_files import RunFiles
from tests.lab import MORNING

NO_PLAIN_FILES = {
    "a FIFO": os.mkfifo,
    "a link to a device": lambda path: path.symlink_to("/dev/zero"),
    "a link to itself": lambda path: path.symlink_to(path),
    "a folder": os.mkdir,
}


def slurm_log(path):
    """The script that the portal runs as the job's owner, run as ourselves."""

    def shell_as(owner, script, name):
        return subprocess.run(["sh"], input=script.encode(), capture_output=True, timeout=20).stdout

    run = RunRef("run", "job", "alice", 1, MORNING, submission_id="7", log_path=str(path))
    return RunFiles(SimpleNamespace(shell_as=shell_as), "/jobs", None, run).read_log(0, None, 100).text


@pytest.mark.parametrize("kind", NO_PLAIN_FILES)
def test_what_is_no_plain_file_reads_as_empty(tmp_path, kind):
    NO_PLAIN_FILES[kind](path := tmp_path / "0")

    assert slurm_log(path) == ""
    assert read_bytes(tmp_path, None, 100) == read_bytes(path, None, 100) == (0, b"")


def test_a_local_log_that_is_a_link_to_another_reads_as_empty(tmp_path):
    LogWriter(theirs := tmp_path / "theirs", 800).write(b"secret")
    (ours := tmp_path / "ours").symlink_to(theirs)

    assert [read_bytes(folder, None, 100)[1] for folder in (theirs, ours)] == [b"secret", b""]


def test_a_path_on_slurm_is_no_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "a'; touch b; '$(touch c)").write_text("output")

    assert slurm_log(path) == "output"
    assert list(tmp_path.iterdir()) == [path]
