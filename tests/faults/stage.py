"""A real portal on a small disk of its own, where two projects compete for two nodes without a pause."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from gpuportal.server.health import is_healthy
from tests.faults import evidence
from tests.faults.open_page import OpenQueue
from tests.faults.researchers import SLICE_S, Researchers
from tests.faults.servers import PostgreSQL, Redis
from tests.faults.stepped_clock import SteppedClock
from tests.live_lab import LiveLab
from tests.portal_process import ROOT, PortalProcess
from tests.waiting import wait_for

PATIENCE_S = 120
# Twice what four jobs note in three runs each, on two nodes.
EVENTS_OF_LAST_JOBS = 150
DISK = "128m"
DAY = 86_400
# Turns are as short as the rules allow.
POOL_SETTINGS = {"gap_hours": 0, "standing_window_s": 60, "handover_s": 1}
# A job that has lost its work next runs uninterrupted for this long. In so short a window, no project could
# save up for more than a slice, and the cap on such jobs would keep a large one waiting for ever.
POOL_SETTINGS["default_limit_s"] = 600


@contextmanager
def staged(chance, engine_class, *, embedded):
    if os.geteuid() != 0:
        pytest.fail("This needs root, to mount a disk that it can fill.", pytrace=False)
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpuportal-faults-")))
        folder.chmod(0o755)
        yield Stage(folder, cleanup, chance, engine_class(cleanup), embedded=embedded)


class Stage:
    def __init__(self, folder, cleanup, chance, engine, *, embedded):
        self.folder, self.engine, self.is_embedded = folder, engine, embedded
        self.clock = SteppedClock(folder)
        self.disk = cleanup.enter_context(_small_disk(folder / "disk"))
        self.logs_disk = (
            cleanup.enter_context(_small_disk(engine.logs_folder)) if engine.logs_folder else self.disk
        )
        environment = {
            "DJANGO_SETTINGS_MODULE": "tests.faults.settings",
            "FAULTS_FOLDER": str(folder),
            "LD_PRELOAD": str(self.clock.library),
            "DATABASE_URL": "",
            "REDIS_URL": "",
        }
        if not embedded:
            self.postgresql, self.redis = PostgreSQL(folder / "postgresql"), Redis(folder)
            for server in (self.postgresql, self.redis):
                server.start()
                cleanup.callback(server.crash)
            environment |= {"DATABASE_URL": self.postgresql.url, "REDIS_URL": self.redis.url}
        self.portal = cleanup.enter_context(PortalProcess(environment=environment, data_dir=self.disk))
        self.lab = LiveLab(self.portal, engine.backend, engine.options, **POOL_SETTINGS)
        if engine.shares_the_clock:
            # So that the clock can be set back, and the grants are still in the past.
            self.clock.step(DAY)

        self.queue_page = OpenQueue(self.portal)
        self._evidence = evidence.make_folder(engine.evidence_folder or folder / "evidence")
        self._researchers = Researchers(self.lab, engine, self._evidence, chance)
        self._checked, self._reported, self._ended_runs = {}, set(), []

    # What a fault can use

    def wait_for(self, condition):
        """While people go on submitting."""
        wait_for(lambda: condition() or self._researchers.keep_submitting(), PATIENCE_S)

    def let_pass(self, seconds, *, meanwhile=lambda: None):
        until = time.monotonic() + seconds
        self.wait_for(lambda: meanwhile() or time.monotonic() > until)

    def wait_for_a_turn(self):
        since = evidence.now()
        self.wait_for(lambda: evidence.has_seen_a_turn(self._journal(), since=since))

    def wait_for_a_start(self):
        self.wait_for_next("start")

    def wait_for_next(self, what):
        """A submission, or any job's start, notice or end."""
        since, accepted = evidence.now(), len(self._researchers.accepted)
        if what == "submission":
            self.wait_for(lambda: len(self._researchers.accepted) > accepted)
        else:
            self.wait_for(lambda: any(e["what"] == what and e["at"] > since for e in self._journal()))

    def trip(self, point, signal_number):
        """Return the id of the dispatcher that reached the point, once it has signalled itself."""
        draft = self.folder / "arming"
        draft.write_text(json.dumps({"point": point, "signal": signal_number}))
        draft.rename(self.folder / "armed")
        self.wait_for(lambda: not (self.folder / "armed").exists())
        (tripped,) = self.folder.glob("tripped.*")
        tripped.unlink()
        return int(tripped.suffix[1:])

    @contextmanager
    def second_dispatcher(self):
        command = [sys.executable, ROOT / "manage.py", "serve", "dispatcher"]
        with subprocess.Popen(command, env=self.portal.environment, stdout=subprocess.DEVNULL) as process:
            try:
                yield process
            finally:
                process.kill()

    # What must hold after each

    def check(self):
        """Turns are taken again with nobody's help, nothing went wrong for a job, and the books add up."""
        wait_for(lambda: is_healthy(self.portal.port), PATIENCE_S)
        self.wait_for_a_turn()
        self._check_jobs()
        differences = self.lab.post("director", "pools/h100/verify/")["differences"]
        assert not differences, "\n".join(differences)

    def finish(self):
        """Once people stop submitting, every job that was ever accepted runs to its end."""
        # How long all their turns take depends on the host. So it is each next step that must come in time.
        most_events = len(self._journal()) + EVENTS_OF_LAST_JOBS
        while (before := self._progress()).owners:
            assert before.events < most_events, "The jobs keep running, and do not finish."
            try:
                wait_for(lambda: self._progress() != before or time.sleep(0.5), PATIENCE_S)
            except AssertionError:
                pytest.fail(
                    f"Nothing moves for {before.owners}: {self.lab.get('jobs/?state=waiting&state=running')}"
                )
        self._check_jobs(are_all=True)
        assert self._checked.keys() >= self._researchers.accepted - self.engine.forgotten
        assert self._checked.keys() >= {event["job"] for event in self._journal()}
        self.portal.manage("verify")

    def _progress(self):
        return SimpleNamespace(owners=self._researchers.owners_of_open_jobs(), events=len(self._journal()))

    def _check_jobs(self, *, are_all=False):
        newest = self.lab.get("jobs/?state=finished&state=failed&state=cancelled&state=preempted&state=held")
        journal = self._journal()
        wrongs = list(evidence.wrongs_seen(journal, slice_s=SLICE_S, engine=self.engine))
        for job in newest["results"]:
            if job["name"] not in self._checked:
                self._checked[job["name"]] = job["id"]
                work_s = self._researchers.work_s[job["name"]]
                runs = self.engine.as_witnessed(job, self.lab.runs(job["id"]), journal)
                wrongs += evidence.wrongs_in_record(journal, job, runs, work_s=work_s, engine=self.engine)
                self._ended_runs += runs
            elif self._checked[job["name"]] != job["id"]:
                wrongs.append(f"{job['name']} was taken in twice")
        wrongs += self.engine.wrongs_in_own_record(self._ended_runs, are_all=are_all)
        # Each fails the fault that it followed, and not all later ones too.
        new, self._reported = set(wrongs) - self._reported, self._reported | set(wrongs)
        assert not new, "\n".join(sorted(new))

    def _journal(self):
        return evidence.read_journal(self._evidence)


@contextmanager
def _small_disk(folder):
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", "--types", "tmpfs", "--options", f"size={DISK}", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
