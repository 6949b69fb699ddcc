"""Writes runs.csv, and a workload's folder."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from scheduling.simulator.workload import SimulatedRun, Workload, WorkloadJob

from .reading import BOOKING_COLUMNS, BUDGET_COLUMNS, CLUSTER_LIMITS, JOB_COLUMNS, WHOLE_NODES

RUN_COLUMNS = ("job", "start_s", "end_s", "nodes", "outcome", "promised_s")


def write_runs(runs: Iterable[SimulatedRun], path: Path) -> None:
    rows = []
    for run in sorted(runs, key=lambda run: run.start_s):
        nodes = " ".join(f"n{node}:{gpus}" for node, gpus in run.placement.items())
        rows.append([run.job.name, run.start_s, run.end_s, nodes, run.outcome, run.promised_s])
    _write_table(path, RUN_COLUMNS, rows)


def write_workload(workload: Workload, folder: Path) -> None:
    """Without priorities."""
    cluster = {key: getattr(workload, key) for key in CLUSTER_LIMITS}
    write_workload_files(workload.jobs, workload.weights, cluster, folder)
    if workload.bookings:
        rows = [(b.account, b.gpus, b.start_s, b.end_s, int(b.whole_nodes)) for b in workload.bookings]
        _write_table(folder / "bookings.csv", (*BOOKING_COLUMNS, WHOLE_NODES), rows)


def write_workload_files(
    jobs: Iterable[WorkloadJob], weights: Mapping[str, float], cluster: Mapping[str, int], folder: Path
) -> None:
    """Holds one job at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    _write_table(folder / "jobs.csv", (*JOB_COLUMNS, "limit_s", "saves"), map(_job_row, jobs))
    _write_table(folder / "budgets.csv", BUDGET_COLUMNS, weights.items())
    (folder / "cluster.json").write_text(json.dumps(cluster) + "\n")


def _job_row(job: WorkloadJob) -> Sequence[object]:
    saves = ("notice" if job.saves else "never") if job.saves_is_known else "unknown"
    needed = job.name, job.submit_s, job.duration_s, job.gpus, job.account, job.user, job.slice_s
    return *needed, job.limit_s, saves


def _write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(rows)
