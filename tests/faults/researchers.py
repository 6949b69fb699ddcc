"""Two people who always want more GPUs than their halves of the pool."""

import shlex
import shutil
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
    def __init__(self, lab, engine, evidence_folder, chance):
        self._lab, self._engine, self._folder, self._chance = lab, engine, evidence_folder, chance
        self._witness = shutil.copy(WITNESS, evidence_folder)  # where any Unix user can read it
        self._look_at = 0
        # By name. A job whose submission got no answer may or may not exist.
        self.work_s = {}
        self.accepted = set()

    def keep_submitting(self):
        if time.monotonic() < self._look_at:
            return
        with suppress(httpx2.TransportError, CallFailed):  # the portal may be down
            owners = self.owners_of_open_jobs()
            for username in PROJECTS:
                for _ in range(OPEN_JOBS_EACH - owners.count(username)):
                    self._submit(username)
        self._look_at = time.monotonic() + LOOK_EVERY_S

    def owners_of_open_jobs(self):
        on_their_way = self._engine.owners_on_their_way(self._lab)
        jobs = self._lab.get("jobs/?state=waiting&state=running")["results"]
        return [*on_their_way, *(job["owner"] for job in jobs)]

    def _submit(self, username):
        # Most take both nodes, which is beyond their share, and outlast their slice. So they are preempted.
        quarters, work_s = self._chance.choice([(4, 7), (4, 7), (4, 11), (2, 6), (1, 2)])
        gpus = quarters * self._engine.gpus // 4
        name = f"job-{len(self.work_s)}"
        self.work_s[name] = work_s
        arguments = ["-S", "-E", self._witness, self._folder, name, work_s]
        command = f"{self._engine.python} {shlex.join(map(str, arguments))}"
        # It saves where the portal cannot see, so it must say that it resumes.
        terms = {"slice": f"{SLICE_S}s", "grace": "10s", "resumable": True}
        self._engine.submit(self._lab, self._chance, username, name=name, gpus=gpus, command=command, **terms)
        self.accepted.add(name)
