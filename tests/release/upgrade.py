"""A lab that has used a release, and upgrades while its jobs run."""

import re
import shlex
import shutil
import sys
from datetime import UTC, datetime

import httpx2

from tests.live_lab import LabApi
from tests.portal_process import ROOT
from tests.release.sources import run_inside
from tests.waiting import is_running, wait_for

PASSWORD = "correct horse battery"
PATIENCE_S = 120

# It has its own copy of the release's job module, as the manual suggests.
TRAINER = """
import os, sys, time
from pathlib import Path
import gpuportal_job as job

def save(text):
    with job.saving() as folder:
        (folder / "state").write_text(text)

if job.latest():
    print("Resumed from:", (job.latest() / "state").read_text())
    job.done()
    sys.exit()

job.catch_signal()
Path("trainer.pid").write_text(str(os.getpid()))
save("before the upgrade")
while not job.notice_has_come():
    if Path("save").exists():
        Path("save").unlink()
        save((job.latest() / "state").read_text() + ", and after it")
    time.sleep(0.05)
"""
UNTIL_TOLD = "echo $$ > brief.pid; until [ -e end ]; do sleep 0.1; done; exit 3"
TOKEN = "hf_zzqqxxjjkkvvww"
VARIABLES = {"gpus": 4, "command": "env", "environment": {"SEED": "7", "HF_TOKEN": TOKEN}}


def slurm_that_is_down(parent):
    """A folder of Slurm's commands that only fail. Without them, the portal would find the machine's own."""
    folder = parent / "slurm"
    folder.mkdir()
    for name in ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun"):
        (folder / name).write_text("#!/bin/sh\necho 'It is down.' >&2\nexit 1\n")
        (folder / name).chmod(0o755)
    return folder


class Upgrade:
    """`before` and `after` are the contents of the stopped portal, by the release and by today's code."""

    def __init__(self, portal, folder):
        self.portal, self.folder = portal, folder
        (folder / "trainer.py").write_text(TRAINER)
        shutil.copy(portal.source / "gpuportal" / "job.py", folder / "gpuportal_job.py")
        tokens = self._run("past.py", password=PASSWORD, slurm_dir=str(slurm_that_is_down(folder)))

        portal.start()
        self.lab = LabApi(portal, tokens)
        self._start_jobs()
        self.old_cookies = self.sign_in()
        portal.stop()

        (folder / "end").touch()
        wait_for(lambda: not is_running(self.pid_of("brief")))
        reading = {"at": datetime.now(UTC).isoformat(), "token": tokens["director"]}
        self.before = self._run("contents.py", **reading)

        portal.source = ROOT
        calls = [(answer["route"], answer["url"]) for answer in self.before["answers"]]
        self.after = self._run("contents.py", calls=calls, **reading)
        portal.start()

    def submit(self, username, **job):
        job = {"pool": "here", "gpus": 1, "slice": "1h", "working_directory": str(self.folder)} | job
        return self.lab.submit(username, **job)

    def wait_until(self, job, state):
        wait_for(lambda: self.lab.state(job) == state, PATIENCE_S)

    def pid_of(self, name):
        path = self.folder / f"{name}.pid"
        return int(wait_for(lambda: path.exists() and path.read_text(), PATIENCE_S))

    def browser(self, cookies=None):
        return httpx2.Client(base_url=self.portal.url, cookies=cookies, trust_env=False, timeout=30)

    def sign_in(self):
        """As alice. Return her cookies."""
        with self.browser() as browser:
            token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get("/sign-in/").text)[1]
            form = {"username": "alice", "password": PASSWORD, "csrfmiddlewaretoken": token}
            assert browser.post("/sign-in/", data=form).status_code == 302
            return dict(browser.cookies)

    def _start_jobs(self):
        self.finished = self.submit("bob", **VARIABLES)
        self.wait_until(self.finished, "finished")

        self.trainer = self.submit(
            "alice", slice="24h", command=f"exec {shlex.quote(sys.executable)} trainer.py"
        )
        self.brief = self.submit("alice", command=UNTIL_TOLD)
        self.pid_of("brief")
        wait_for(lambda: any(run["saved_at"] for run in self.lab.runs(self.trainer)), PATIENCE_S)

        # It is promised the trainer's GPU for the end of that slice.
        self.waiting = self.submit("alice", priority=1, **VARIABLES)
        self.held = self.submit("alice", gpus=4, command="true")
        self.lab.post("alice", f"jobs/{self.held}/hold/")
        wait_for(lambda: self.lab.get(f"jobs/{self.waiting}/")["wait"]["promised_at"], PATIENCE_S)
        (self.first_run,) = self.lab.runs(self.trainer)

    def _run(self, script, **given):
        return run_inside(self.portal.source, script, self.portal.environment, **given)
