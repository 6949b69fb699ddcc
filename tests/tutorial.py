"""docs/tutorial/experiment.md: its own commands, on the files of examples/study, in a pool of 8 GPUs."""

import importlib.util
import re
import shutil
import subprocess
import sys
from itertools import accumulate
from pathlib import Path

import pytest

from tests.cli.terminal import Terminal
from tests.portal_process import ROOT
from tests.waiting import wait_for

PAGE = ROOT / "docs/tutorial/experiment.md"
EXAMPLE = ROOT / "examples/study"
PREPARE, TRAIN, EVALUATE, INTRUDER = 2, (3, 4, 5), 6, 7
# Training pauses at each step for the reader's sake. Here it waits after its first save, so that no test
# depends on timing, and goes on without a pause at its notice or once the file `hurry` is there.
PACING = """
import os, sys, time

def pause(seconds, sleep=time.sleep):
    has_saved = os.path.exists(os.environ["GPUPORTAL_CHECKPOINT_DIR"] + "/latest")
    while has_saved and not any(map(os.path.exists, [os.environ["GPUPORTAL_NOTICE_FILE"], {hurry!r}])):
        sleep(0.1)

if sys.orig_argv[1:2] == ["train.py"]:
    time.sleep = pause
"""


def follow_tutorial(live, folder):
    if not importlib.util.find_spec("torch"):
        pytest.fail("This needs: .venv/bin/pip install -r .ci/requirements-torch.txt", pytrace=False)
    study, tools, hurry = shutil.copytree(EXAMPLE, folder / "study"), folder / "tools", folder / "hurry"
    tools.mkdir()
    (tools / "sitecustomize.py").write_text(PACING.format(hurry=str(hurry)))
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    terminal = Terminal(live, study, PATH=path, PYTHONPATH=f"{tools}:{ROOT}", OMP_NUM_THREADS="1")
    # The reader has run one job, so the numbers here are the same.
    live.post("alice", f"jobs/{live.submit('alice', command='sleep 60')}/cancel/")
    commands = iter(re.findall(r"^\$ (.+)$", PAGE.read_text(), re.MULTILINE))

    def type_next():
        line = f'gpuportal() {{ python -m gpuportal "$@"; }}; {(command := next(commands))}'
        options = {"cwd": study, "env": terminal.environment, "text": True, "timeout": 600}
        done = subprocess.run(["sh", "-c", line], capture_output=True, **options)
        print(f"$ {command}\n{done.stdout}{done.stderr}")
        assert done.returncode == 0
        return done.stdout

    def has_saved(job_id):
        assert "failed" not in (live.state(PREPARE), live.state(job_id)), terminal.run("why", job_id)
        return any(run["saved_at"] for run in live.runs(job_id))

    type_next()
    assert "of 5 jobs" in type_next()
    wait_for(lambda: all(map(has_saved, TRAIN[:2])), 300)
    assert "Its sweep runs 2 at a time." in type_next()
    type_next()
    wait_for(lambda: live.runs(INTRUDER), 120)
    hurry.touch()
    type_next()
    evaluation = type_next()
    type_next()
    assert list(commands) == []

    runs = {job_id: live.runs(job_id) for job_id in (PREPARE, *TRAIN, EVALUATE)}
    _check_preparation(runs)
    _check_cap(runs)
    _check_preemption(runs, terminal)
    # The job that diverged has a save, and it is not among these.
    assert (runs[TRAIN[2]][0]["phase"], bool(runs[TRAIN[2]][0]["saved_at"])) == ("failed", True)
    assert re.findall(r"LR=(\S+): (\d+) steps", evaluation) == [("0.1", "180"), ("0.01", "180")]
    assert all(float(error) < 0.05 for error in re.findall(r"steps, error (\S+)", evaluation))
    assert runs[EVALUATE][0]["started_at"] >= max(runs[job_id][-1]["ended_at"] for job_id in TRAIN)


def _check_preparation(runs):
    [run] = runs[PREPARE]
    assert (run["phase"], sum(run["nodes"].values()), run["charged_gpu_seconds"]) == ("finished", 0, 0)
    assert run["ended_at"] <= min(runs[job_id][0]["started_at"] for job_id in TRAIN)


def _check_cap(runs):
    edges = [("started_at", 1), ("ended_at", -1)]
    changes = sorted((run[edge], step) for job_id in TRAIN for run in runs[job_id] for edge, step in edges)
    assert max(accumulate(step for _, step in changes)) == 2


def _check_preemption(runs, terminal):
    [job_id] = [job_id for job_id in TRAIN if len(runs[job_id]) > 1]
    first, second = runs[job_id]
    assert (first["phase"], second["phase"]) == ("preempted", "finished")
    assert first["stop_reason"]["other_job"] == INTRUDER
    [step] = re.findall(r"Saved step (\d+), and left", terminal.run("logs", job_id, "--run", 1))
    assert f"Run 2 begins at step {step}." in terminal.run("logs", job_id, "--run", 2)
