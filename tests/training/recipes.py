"""Runs a recipe from a manual, word for word, as a job that is drilled at a chosen moment."""

import json
import re
import shutil
from pathlib import Path

from tests.portal_process import ROOT
from tests.waiting import wait_for

STEPS = 40
PATIENCE_S = 300


def recipe(heading, source=ROOT):
    """The first Python example under that heading."""
    (page,) = source.glob("docs/**/checkpoints.md")  # the first release has it at the top
    manual = page.read_text()
    return re.search(rf"^#+ {heading}\n.*?```python\n(.*?)```", manual, re.S | re.M)[1]


def drilled(live, terminal, command, script, *, at, gpus, options=()):
    """Return its runs' phases, and what stand_ins.py noted in each run. Nodes have two GPUs."""
    folder = terminal.folder
    shutil.copy(Path(__file__).with_name("stand_ins.py"), folder)
    (folder / "train.py").write_text(script)
    terms = ["--gpus", gpus, "--slice", "1h", "-e", f"STEPS={STEPS}", "-e", f"DRILL_AT={at}", *options]
    job_id = json.loads(terminal.run("run", "--json", *terms, "--", command))["id"]

    def has_ended():
        return any(run["ended_at"] for run in live.runs(job_id))

    try:
        wait_for(lambda: (folder / "ready-for-drill").exists() or has_ended(), PATIENCE_S)
        live.post("alice", f"jobs/{job_id}/drill/")
        wait_for(lambda: live.state(job_id) in ("finished", "failed", "held"), PATIENCE_S)
    finally:
        print(terminal.run("logs", job_id))
    runs = live.runs(job_id)
    notes = [folder / f"notes-{run['number']}" for run in runs]
    return runs, [file.read_text().splitlines() if file.exists() else [] for file in notes]


def phases(runs):
    return [run["phase"] for run in runs]


def steps(first, last):
    return [f"step {number}" for number in range(first, last + 1)]


EXPORT = [f"export of step {STEPS} begins", "export ends"]
FOR_LIGHTNING = "import stand_ins\nmodel, loader, steps = stand_ins.for_lightning()\n"
FOR_HUGGINGFACE = "import stand_ins\nmodel, dataset, steps = stand_ins.for_huggingface()\n"
FOR_A_PLAIN_LOOP = """
from types import SimpleNamespace
from stand_ins import STEPS, note

def start(steps=0): return SimpleNamespace(steps=steps, finished=False)
def load(path): return start(int(path.read_text()))
def save(state, path): path.write_text(str(state.steps))
def step(state):
    state.steps += 1
    state.finished = state.steps == STEPS
    note(f"step {state.steps}")
"""
PLAIN_LOOP = FOR_A_PLAIN_LOOP + recipe("Your own loop")
LIGHTNING = FOR_LIGHTNING + recipe("Lightning")
HUGGINGFACE = FOR_HUGGINGFACE + recipe("The Hugging Face Trainer")
