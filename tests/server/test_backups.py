"""`gpuportal backup` and `restore`, with a real portal and jobs. On PostgreSQL if DATABASE_URL is set."""

import shutil
import subprocess
import sys

import pytest

from tests.live_lab import LiveLab
from tests.portal_process import ROOT, PortalProcess
from tests.waiting import wait_for

pytestmark = pytest.mark.live

VALUE = "hf_zzqqxxjjkkvvww"


def refusal(portal, *arguments):
    command = [sys.executable, ROOT / "manage.py", *arguments]
    result = subprocess.run(command, env=portal.environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1, result.stdout
    return result.stderr


def holders(lab):
    return [gpu for gpu in lab.get("gpus/")["results"] if gpu["holder"] and not gpu["holder"]["job"]]


def log_of(lab, job):
    return lab.get(f"jobs/{job}/log/")["text"]


def test_a_restore_under_running_jobs_mixes_nobody_up(tmp_path):
    def until(name):
        return f"echo {name}; for _ in $(seq 3000); do [ -e {tmp_path}/{name} ] && exit; sleep 0.1; done"

    backup = tmp_path / "backup"
    with PortalProcess() as portal:
        lab = LiveLab(portal, "local", {"virtual_nodes": 1, "virtual_gpus": 4})
        known = lab.submit("alice", gpus=1, command=until("known"), environment={"HF_TOKEN": VALUE})
        wait_for(lambda: lab.runs(known) and log_of(lab, known), 60)
        portal.manage("backup", backup)
        assert (backup.stat().st_mode & 0o077, VALUE.encode() in backup.read_bytes()) == (0, False)
        ended = lab.submit("alice", gpus=1, command="echo private")
        unknown = lab.submit("alice", gpus=2, command=until("unknown"))
        wait_for(lambda: lab.state(ended) == "finished" and lab.runs(unknown) and log_of(lab, unknown), 60)
        assert "already running" in refusal(portal, "restore", backup)

        portal.stop()
        # As a restore of the whole data folder would.
        for folder in portal.data_dir.glob("local/runs/*"):
            if b"unknown" in b"".join(path.read_bytes() for path in folder.glob("log-0/*")):
                shutil.rmtree(folder)
        portal.manage("restore", backup)
        portal.start()
        first, second = (lab.submit("bob", gpus=gpus, command="echo mine") for gpus in (1, 2))

        assert (first, second) == (ended, unknown)
        wait_for(lambda: lab.state(first) == "finished", 60)
        assert (log_of(lab, first), lab.state(second), lab.state(known)) == ("mine\n", "waiting", "running")
        assert len(holders(lab)) == 2
        (tmp_path / "unknown").touch()
        (tmp_path / "known").touch()
        wait_for(lambda: (lab.state(second), lab.state(known)) == ("finished", "finished"), 60)
        assert (holders(lab), len(lab.runs(known))) == ([], 1)

        portal.stop()
        backup.write_bytes(backup.read_bytes()[: backup.stat().st_size * 9 // 10])
        assert any(word in refusal(portal, "restore", backup) for word in ("damaged", "nothing was changed"))
        count = "from scheduling.models import Job; print(Job.objects.count())"
        assert portal.manage("shell", "--verbosity=0", "--command", count) == "3\n"
