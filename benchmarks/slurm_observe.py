"""Measures one look at a Slurm with a long queue of held jobs: after a change, and when nothing has changed.

    python -m benchmarks.slurm_observe

Needs root, and Slurm as for `./run test -m slurm`. Each figure is the mean of the looks.
"""

import argparse
import os
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

from scheduling.backends.slurm import SlurmBackend
from scheduling.backends.slurm.commands import Commands
from tests.slurm.cluster import Slurm, running_slurm

COLUMNS = ("printed, kB", "slurmctld, ms", "commands, ms", "portal, ms")


def cpu_ms(slurm: Slurm) -> list[float]:
    """So far: of the controller, of the commands that have ended, and of this process."""
    pid = (slurm.folder / "run" / "slurmctld.pid").read_text().strip()
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    commands = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = [
        sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"),
        commands.ru_utime + commands.ru_stime,
        time.process_time(),
    ]
    return [1000 * each for each in seconds]


def cost_of_a_look(slurm: Slurm) -> list[float]:
    sizes, text = [], Commands.text

    def counting(*arguments: Any) -> str:
        printed = text(*arguments)
        sizes.append(len(printed))
        return printed

    with patch.object(Commands, "text", counting):
        before = cpu_ms(slurm)
        SlurmBackend(**slurm.options).observe([])
        after = cpu_ms(slurm)
    return [sum(sizes) / 1000, *(end - start for start, end in zip(before, after, strict=True))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=2000)
    parser.add_argument("--looks", type=int, default=30)
    options = parser.parse_args()
    with running_slurm(default_scheduling=True) as slurm:
        job_ids = [slurm.sbatch("true", "--gpus=1") for _ in range(options.jobs)]
        scenes: dict[str, Callable[[int], object]] = {
            "one job edited": lambda n: slurm.run("scontrol", "update", f"JobId={job_ids[0]}", f"Name={n}"),
            "nothing changed": lambda n: None,
        }
        print(f"{'':16}", *(f"{column:>14}" for column in COLUMNS))
        for name, prepare in scenes.items():
            costs = []
            for number in range(options.looks):
                prepare(number)
                costs.append(cost_of_a_look(slurm))
            print(f"{name:16}", *(f"{statistics.mean(each):14.1f}" for each in zip(*costs, strict=True)))


if __name__ == "__main__":
    main()
