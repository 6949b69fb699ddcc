"""Reads the runs.csv of a workload, whatever scheduled it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from gpuportal.core.lib.tables import Row, quoted, read_file, read_table
from scheduling.simulator.workload import SimulatedRun, Workload, WorkloadJob

from .reading import MOST_MEGABYTES
from .writing import RUN_COLUMNS

MOST_RUNS = 1_000_000
OUTCOMES = ("done", "preempted", "running")
_PART = re.compile(r"(\S{1,100}):([0-9]{1,4})")


def read_runs(path: Path, workload: Workload) -> list[SimulatedRun]:
    """Raises `InputError` at the first run that cannot have happened. Nodes are numbered as they appear."""
    jobs = {job.name: job for job in workload.jobs if job.submit_s < workload.until_s}
    numbers: dict[str, int] = {}
    text = read_file(path, most_megabytes=MOST_MEGABYTES)
    by_job: dict[str, list[tuple[SimulatedRun, Row]]] = defaultdict(list)
    for row in read_table(text, str(path), RUN_COLUMNS[:-1], most_rows=MOST_RUNS):
        if (job := jobs.get(row.text("job"))) is None:
            raise row.error(f"job {quoted(row.text('job'))} is not in the workload.")
        outcome: Any = row.text("outcome")
        if outcome not in OUTCOMES:
            raise row.error(f"outcome is {quoted(outcome)}, and not one of {', '.join(OUTCOMES)}.")
        start_s = row.whole_number("start_s", least=job.submit_s, most=workload.until_s)
        end_s = row.whole_number("end_s", least=start_s, most=workload.until_s)
        run = SimulatedRun(job, start_s, end_s, _placement(row, job, workload, numbers), outcome)
        by_job[job.name].append((run, row))

    for own in by_job.values():
        own.sort(key=lambda pair: pair[0].start_s)
        for (earlier, _), (later, row) in pairwise(own):
            if later.start_s < earlier.end_s or earlier.outcome != "preempted":
                raise row.error(f"job {quoted(later.job.name)} runs again without having been preempted.")
    runs = [pair for own in by_job.values() for pair in own]
    _check_room(runs, list(numbers), workload.gpus_per_node)
    return [run for run, _ in runs]


def _check_room(runs: Sequence[tuple[SimulatedRun, Row]], names: Sequence[str], gpus_per_node: int) -> None:
    """Within one second, runs leave before others arrive."""
    moves = [
        (at, sign, index)
        for index, (run, _) in enumerate(runs)
        for at, sign in ((run.start_s, 1), (run.end_s, -1))
    ]
    held: Counter[int] = Counter()
    for at, sign, index in sorted(moves):
        run, row = runs[index]
        for node, gpus in run.placement.items():
            held[node] += sign * gpus
            if held[node] > gpus_per_node:
                raise row.error(
                    f"at {at:,} s this makes {held[node]} GPUs on {quoted(names[node])}, "
                    f"which has {gpus_per_node}."
                )


def _placement(row: Row, job: WorkloadJob, workload: Workload, numbers: dict[str, int]) -> dict[int, int]:
    placement: Counter[int] = Counter()
    for part in row.cells.get("nodes", "").split():
        if not (match := _PART.fullmatch(part)):
            raise row.error(f"nodes has {quoted(part)}. Write it like n3:8 n7:4.")
        placement[numbers.setdefault(match[1], len(numbers))] += int(match[2])
    if len(numbers) > workload.nodes:
        raise row.error(f"this makes {len(numbers):,} nodes, and the cluster has {workload.nodes:,}.")
    if placement.total() != job.gpus:
        raise row.error(f"nodes has {placement.total():,} GPUs, and the job needs {job.gpus:,}.")
    if max(placement.values()) > workload.gpus_per_node:
        raise row.error(f"a node has only {workload.gpus_per_node} GPUs.")
    return dict(placement)
