"""Times a job from its submission to the start of its process, beside plain sbatch on the same Slurm.

    python -m benchmarks.start_latency

Needs root, and Slurm as for `./run test -m slurm`. Slurm has its default scheduling settings, and the portal
is the embedded one. The four ways take turns on an empty cluster, each after a random pause, so that none is
in step with a scheduler's beat.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess
from tests.slurm.cluster import Slurm, running_slurm
from tests.waiting import wait_for

# Takes a line for the shell.
Submit = Callable[[str], object]
PAUSE_S = (3, 6)


def seconds_to_start(submit: Submit, stamp: Path) -> float:
    submitted_at = time.time()
    submit(f"date +%s.%N >{stamp}")
    started_at = float(wait_for(lambda: stamp.exists() and stamp.read_text(), 120))
    stamp.unlink()
    return started_at - submitted_at


def ways_in(slurm: Slurm, on_slurm: LiveLab, on_this_machine: LiveLab) -> dict[str, Submit]:
    return {
        "plain sbatch": lambda line: slurm.sbatch(line, "--gpus=1", partition="gpu"),
        "portal, local": lambda line: on_this_machine.submit("alice", gpus=1, slice="5m", command=line),
        "portal, Slurm": lambda line: on_slurm.submit("alice", gpus=1, slice="5m", command=line),
        "sbatch, governed": lambda line: slurm.sbatch(line, "--gpus=1"),
    }


def measure(ways: dict[str, Submit], stamp: Path, repeats: int) -> dict[str, list[float]]:
    chance = random.Random(0)
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(repeats):
        for name, submit in ways.items():
            time.sleep(chance.uniform(*PAUSE_S))
            times[name].append(seconds_to_start(submit, stamp))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=15)
    repeats = parser.parse_args().repeats
    with running_slurm(default_scheduling=True) as slurm, PortalProcess() as one, PortalProcess() as other:
        on_slurm = LiveLab(one, "slurm", slurm.options)
        on_this_machine = LiveLab(other, "local", {"virtual_nodes": 2, "virtual_gpus": 8})
        times = measure(ways_in(slurm, on_slurm, on_this_machine), slurm.work / "stamp", repeats)

    plain = statistics.median(times["plain sbatch"])
    print(f"{'':18}{'median':>8}{'mean':>8}{'longest':>9}{'ratio':>8}{'more, s':>9}")
    for name, seconds in times.items():
        median, mean = statistics.median(seconds), statistics.mean(seconds)
        print(
            f"{name:18}{median:8.2f}{mean:8.2f}{max(seconds):9.2f}{median / plain:8.2f}{median - plain:9.2f}"
        )


if __name__ == "__main__":
    main()
