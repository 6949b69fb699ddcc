import itertools
import math
import os
import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from django.utils.html import strip_tags

from gpuportal import job
from scheduling.services.saves import report_url
from tests.lab import last_run

SAVING_FOR_EVER = """
import itertools, job
for step in itertools.count():
    with job.saving() as folder:
        for name in "abc":
            (folder / name).write_text(str(step) * 20000)
    if step == 0:
        print(flush=True)
"""


@pytest.fixture(autouse=True)
def outside_the_portal(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


def test_outside_the_portal_no_notice_comes(tmp_path):
    assert (job.run_number(), job.notice_has_come(), job.seconds_left()) == (1, False, math.inf)
    assert (job.checkpoint_dir(), job.latest(), job.done()) == (tmp_path / "checkpoints", None, None)


def test_a_plain_sbatch_job_has_a_folder_and_a_number_too(monkeypatch, tmp_path):
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "2")
    assert (job.checkpoint_dir(), job.run_number()) == (tmp_path / "checkpoints" / "77", 3)


def test_a_save_that_fails_leaves_the_last_one_and_a_portal_that_is_down_fails_none(monkeypatch):
    def unreachable(*arguments, **options):
        raise ConnectionRefusedError

    monkeypatch.setenv("GPUPORTAL_SAVED_URL", "http://127.0.0.1/")
    monkeypatch.setattr("urllib.request.urlopen", unreachable)
    (job.checkpoint_dir() / "save-notes.txt").write_text("not ours")
    for text in ("old", "good"):
        with job.saving() as folder:
            (folder / "state").write_text(text)

    with pytest.raises(ZeroDivisionError), job.saving() as folder:
        (folder / "state").write_text(str(1 / 0))

    assert (job.latest() / "state").read_text() == "good"
    assert {path.name for path in job.checkpoint_dir().iterdir()} == {
        "latest",
        job.latest().name,
        "save-notes.txt",
    }


def test_a_kill_at_any_moment_leaves_one_whole_save(tmp_path):
    (tmp_path / "job.py").write_bytes(Path(job.__file__).read_bytes())
    chance = random.Random(0)
    for _ in range(10):
        # -S leaves it nothing but the standard library.
        with subprocess.Popen([sys.executable, "-S", "-c", SAVING_FOR_EVER], stdout=subprocess.PIPE) as saver:
            assert saver.stdout.readline()
            time.sleep(chance.uniform(0, 0.03))
            saver.kill()
        a, b, c = (path.read_text() for path in job.latest().iterdir())
        assert a == b == c != ""


def save(text):
    with job.saving() as folder:
        (folder / "state").write_text(text)


def test_a_run_that_freezes_at_any_line_of_a_save_cannot_undo_a_later_runs(monkeypatch, tmp_path):
    monkeypatch.setattr(job, "_flush", lambda path: None)
    alive = tmp_path / "alive-1"
    monkeypatch.setenv("GPUPORTAL_ALIVE_FILE", str(alive))

    def freeze(frame, event, _):
        if frame.f_code.co_name == "saving" and event == "line" and next(lines) == frozen_at:
            alive.unlink()
            with monkeypatch.context() as later_run:
                later_run.setenv("GPUPORTAL_ALIVE_FILE", "")
                save("later")
        return freeze

    for frozen_at in itertools.count():  # noqa: B007
        alive.touch()
        save("first")
        lines, tracer = itertools.count(), sys.gettrace()
        sys.settrace(freeze)
        try:
            with suppress(RuntimeError, FileNotFoundError):
                save("stale")
        finally:
            sys.settrace(tracer)
        if alive.exists():
            break
        assert (job.latest() / "state").read_text() == "later"

    assert frozen_at > 10
    alive.unlink()
    with pytest.raises(RuntimeError, match="replaced by a later one"):
        save("refused")
    assert {path.name for path in job.checkpoint_dir().iterdir()} == {"latest", job.latest().name}


def test_the_page_shows_the_work_at_risk_since_the_last_report(lab, client, browse, api):
    running = lab.start(lab.alice, 4)
    url = report_url(last_run(running))
    lab.wait("30m")
    assert "Up to 30m, or 2 GPU-hours" in strip_tags(browse(lab.bob).get(running.get_absolute_url()).text)

    client.logout()
    assert client.post(url.replace("/saved/", "/saved/x")).status_code == 403
    assert client.get(url).json() == {"saved": False}
    assert client.post(url).status_code == 204
    assert client.get(url).json() == {"saved": True}
    lab.wait("15m")

    assert ">15m</span>, or 1 GPU-hour<" in browse(lab.bob).get(running.get_absolute_url()).text
    assert (
        api(lab.bob).get(f"/api/v1/jobs/{running.pk}/runs/").data["results"][0]["at_risk_gpu_seconds"] == 3600
    )
    lab.cluster.exit(running)
    lab.dispatch()
    assert (client.post(url).status_code, last_run(running).saved) == (409, True)
