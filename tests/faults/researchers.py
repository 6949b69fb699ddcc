"""Two people who always want more GPUs than their halves of the pool."""

import shlex
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx2

from tests.live_lab import PROJECTS, CallFailed

SLICE_S = 4
OPEN_JOBS_EACH = 2
LOOK_EVERY_S = 1
WITNESS = Path(__file__).with_name("witness.py")


class Researchers:
    def __init__(self, lab, evidence_folder, chance):
        self._lab, self._folder, self._chance = lab, evidence_folder, chance
        self._look_at = 0
        # By name. A job whose submission got no answer may or may not exist.
        self.work_s = {}
        self.accepted = set()

    def keep_submitting(self):
        if time.monotonic() < self._look_at:
            return
        with suppress(httpx2.TransportError, CallFailed):  # the portal may be down
            owners = [job["owner"] for job in self.open_jobs()]
            for username in PROJECTS:
                for _ in range(OPEN_JOBS_EACH - owners.count(username)):
                    self._submit(username)
        self._look_at = time.monotonic() + LOOK_EVERY_S

    def open_jobs(self):
        return self._lab.get("jobs/?state=waiting&state=running")["results"]

    def _submit(self, username):
        # Most take both nodes, which is beyond their share, and outlast their slice. So they are preempted.
        gpus, work_s = self._chance.choice([(4, 7), (4, 7), (4, 11), (2, 6), (1, 2)])
        name = f"job-{len(self.work_s)}"
        self.work_s[name] = work_s
        program = [sys.executable, "-S", "-E", WITNESS, self._folder, name, work_s]
        command = f"exec {shlex.join(map(str, program))}"
        # It saves where the portal cannot see, so it must say that it resumes.
        terms = {"slice": f"{SLICE_S}s", "grace": "10s", "resumable": True}
        self._lab.submit(username, name=name, gpus=gpus, command=command, **terms)
        self.accepted.add(name)
