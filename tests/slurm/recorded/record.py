"""Stages one scene in the sandbox, and saves what the installed Slurm says of it for test_schemas.py.

Run it as root: python -m tests.slurm.recorded.record
"""

import json
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from scheduling.backends.slurm.commands import Commands
from scheduling.backends.slurm.config import Config
from scheduling.backends.slurm.reading.records import JOB_FIELDS, read_history
from tests.slurm.cluster import BOB, running_slurm
from tests.waiting import wait_for

STAY = "sleep 300"
# What is kept. The rest would make the files several times as long.
SETTINGS = "SLURM_VERSION AccountingStorageType SelectTypeParameters KillWait MinJobAge TopologyPlugin"
NODE_FIELDS = """
    name address partitions state state_flags reason gres cpus effective_cpus real_memory specialized_memory
    active_features
"""
HELD = {
    "gres": "--gres=gpu:2 --mem=4G --time=90 --account=chat --signal=B:USR1@90 --comment=slice=20m",
    "typed": "--nodes=2 --gpus-per-node=fake:4 --constraint=fast --no-requeue --hold",
    "tasks": "--ntasks=3 --gpus-per-task=2 --cpus-per-task=4 --exclude=n1 --begin=2099-01-01",
    "per-gpu": "--gpus=2 --mem-per-gpu=3G --cpus-per-gpu=5 --constraint=new|(new&old) --dependency=afterok:1",
    "one-node": "--nodes=1 --ntasks=3 --cpus-per-task=4 --gres=gpu:3",
    "by-tasks": "--ntasks=8 --ntasks-per-node=4 --gres=gpu:4",
    "by-cpus": "--ntasks=6 --cpus-per-task=4 --gres=gpu:3",
    "tasks-per-gpu": "--ntasks=4 --ntasks-per-gpu=2",
    "no-gpus": "--gres=gpu:0 --hold",
    "exclusive": "--exclusive",
    "array": "--gpus=1 --array=0-2,7%2",
}


def stage(slurm):
    def outside(name, script, options, state):
        job_id = slurm.sbatch(script, "-J", name, *options.split(), user=BOB, partition="gpu")
        slurm.wait_for_state(job_id, state)
        return job_id

    outside("running", STAY, "--nodes=2 --gpus-per-node=3 --mem=1G --output=%x-%j.log", "RUNNING")
    outside("failed", "exit 7", "--gpus=1", "FAILED")
    killed = outside("killed", "touch ready; sleep 20", "--gpus=1", "RUNNING")
    wait_for((slurm.work / "ready").exists)
    slurm.run("scancel", "--batch", "--signal=USR1", killed)
    slurm.wait_for_state(killed, "FAILED")
    requeued = outside("requeued", STAY, "--gpus=2", "RUNNING")
    time.sleep(2)
    slurm.run("scontrol", "requeuehold", requeued)
    wait_for(lambda: slurm.field(requeued, "State") != "COMPLETING")
    for name, options in HELD.items():
        last = slurm.sbatch("true", "-J", name, *options.split())
    slurm.run("scontrol", "update", f"JobId={last}_0", "Comment=split")
    slurm.run("scontrol", "update", "NodeName=n1", "State=DRAIN", "Reason=fan")
    wait_for(lambda: len(slurm.gpu_seconds_by_run()) == 3)


class Recorder(Commands):
    history = []

    def rows(self, *arguments, fields):
        self.history.extend(row for row in super().rows(*arguments, fields=fields) if row["End"].isdecimal())
        return []


def record(slurm):
    commands = Recorder(slurm.options["slurm_conf"])
    config = Config.read(commands)
    nodes = commands.json(*(["sinfo"] if config.release < (23,) else ["scontrol", "show", "nodes"]))["nodes"]
    read_history(commands, datetime.now(UTC) - timedelta(hours=1))
    parts = {
        "config": [only(SETTINGS, config.values)],
        "topology": commands.text("scontrol", "show", "topology").splitlines(),
        "nodes": [only(NODE_FIELDS, node) for node in nodes],
        "jobs": [only(JOB_FIELDS, job) for job in commands.json("squeue", "--states=all")["jobs"]],
        "history": commands.history,
    }
    lists = (f'"{name}": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]" for name, rows in parts.items())
    text = ("{\n" + ",\n".join(lists) + "\n}\n").replace(str(slurm.work), "/home/lab")
    Path(__file__).with_name(f"{config.version[:5]}.json").write_text(text)


def only(names, values):
    return {name: values[name] for name in names.split() if name in values}


if __name__ == "__main__":
    with running_slurm() as sandbox:
        stage(sandbox)
        record(sandbox)
