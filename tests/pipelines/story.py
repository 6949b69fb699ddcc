"""A real pipeline from the real command: a step fails and is retried, and a capped sweep is evaluated."""

import json

STUDY = """\
slice: 10m
steps:
  prepare:
    command: '[ -e fixed ] || exit 3; echo 10 > "$GPUPORTAL_CHECKPOINT_DIR/data"'
  train:
    after: prepare
    sweep: {N: 1..3}
    max_running: 1
    command: python3 train.py
  evaluate:
    after_any: train
    command: python3 evaluate.py
"""
TRAIN = """
import os, pathlib, sys
import gpuportal_job as job

number = int(os.environ["N"])
data = int(pathlib.Path(os.environ["GPUPORTAL_PARENTS_OF_PREPARE"], "data").read_text())
(job.checkpoint_dir() / "model").write_text(str(data * number))
job.report(loss=1 / number)
sys.exit(5 if number == 3 else 0)
"""
EVALUATE = """
import os, pathlib
import gpuportal_job as job

print([pathlib.Path(each, "model").read_text() for each in os.environ["GPUPORTAL_PARENTS"].splitlines()])
best = min(job.parents("train"), key=lambda parent: parent["results"]["loss"])
print(best["values"], best["results"])
"""


def run_study(live, terminal):
    def wait():
        process = terminal.start("wait", "--pipeline", made["id"], "--timeout", "5m")
        remarks = process.communicate()[1]
        return process.returncode, remarks

    files = {"study.yaml": STUDY, "train.py": TRAIN, "evaluate.py": EVALUATE}
    for name, text in (files | {"gpuportal_job.py": terminal.run("job-module")}).items():
        (terminal.folder / name).write_text(text)
    made = json.loads(terminal.run("run", "--file", "study.yaml", "--json"))
    prepare, train, evaluate = made["steps"]

    code, remarks = wait()
    assert (code, f"job {prepare['job']} (prepare) has failed" in remarks) == (125, True), remarks
    (terminal.folder / "fixed").touch()
    terminal.run("retry", "--pipeline", made["id"])
    code, remarks = wait()
    assert code == 5, remarks

    assert terminal.run("logs", evaluate["job"]) == "['10', '20']\n{'N': '2'} {'loss': 0.5}\n"
    members = live.get(f"jobs/?sweep={train['sweep']}")["results"][::-1]
    times = [
        run[edge] for job in members for run in live.runs(job["id"]) for edge in ("started_at", "ended_at")
    ]
    assert (len(times), times) == (6, sorted(times))
