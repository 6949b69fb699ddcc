"""folders.sh by itself. test_contract.py has what every backend does with it."""

import subprocess

from scheduling.backends.folders import Action, Visit
from scheduling.backends.protocol import FilesReport


def test_folders_nested_deeper_than_a_path_can_say_are_deleted(tmp_path):
    subprocess.run(["mkdir", "-p", f"{'x' * 200}/" * 30], cwd=tmp_path, check=True)
    visit = Visit(Action.DELETE, {"run": [str(tmp_path)]})

    printed = subprocess.run(["sh", "-c", visit.script()], capture_output=True).stdout

    assert (visit.reports(printed), list(tmp_path.iterdir())) == ({"run": FilesReport()}, [])
