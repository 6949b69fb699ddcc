"""Finds runs that are going on although the dispatcher does not know of them, as after a restore.

They are found by their supervisors' arguments, since restoring the data folder takes their files away too.
"""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from .supervisor.processes import Process, ProcessTree
from .supervisor.run_folder import RunFolder


@dataclass(frozen=True)
class UnknownRun:
    key: str
    gpu_uuids: list[str]
    supervisor: Process


def supervisor_arguments(cluster_key: str, gpu_uuids: Collection[str], run: RunFolder) -> list[str]:
    """The supervisor itself reads only the last."""
    return ["supervisor", f"--cluster={cluster_key}", ",".join(gpu_uuids), str(run.path)]


def unknown_runs(
    tree: ProcessTree, cluster_key: str, runs_dir: Path, known: Collection[str]
) -> Iterator[UnknownRun]:
    found = set(known)
    for process in tree.living():
        match process.arguments():
            case [*_, "supervisor", cluster, uuids, path] if cluster == f"--cluster={cluster_key}":
                run = RunFolder(Path(path))
                # Anyone can choose their arguments, but only the worker's user starts a supervisor.
                is_ours = run.path.parent == runs_dir and process.uid() == os.geteuid()
                if is_ours and run.path.name not in found and run.outcome() is None:
                    found.add(run.path.name)
                    yield UnknownRun(run.path.name, uuids.replace(",", " ").split(), process)
