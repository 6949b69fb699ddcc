"""Writes runs.csv."""

import csv
from collections.abc import Iterable
from pathlib import Path

from .workload import SimulatedRun

RUN_COLUMNS = ("job", "start_s", "end_s", "nodes", "outcome", "promised_s")


def write_runs(runs: Iterable[SimulatedRun], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(RUN_COLUMNS)
        for run in sorted(runs, key=lambda run: run.start_s):
            nodes = " ".join(f"n{node}:{gpus}" for node, gpus in run.placement.items())
            writer.writerow([run.job.name, run.start_s, run.end_s, nodes, run.outcome, run.promised_s])
