"""Reads the ended GPU jobs out of sacct's output. Needs no Django."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path

from gpuportal.core.lib.plurals import counted
from gpuportal.core.lib.tables import InputError

from .jobs import COLUMNS, JobReader, Skip
from .layouts import read_rows
from .layouts.columns import TIMES
from .runs import PastRun, PastRuns
from .times import Calendar


@dataclass
class History:
    runs: PastRuns = field(default_factory=PastRuns)
    # Rows, by what they were.
    skipped: Counter[str] = field(default_factory=Counter)
    assumed: list[str] = field(default_factory=list)


def read_history(
    path: Path,
    *,
    zone: tzinfo,
    partitions: Collection[str] = (),
    clusters: Collection[str] = (),
    likely_cluster: str = "",
) -> History:
    """Raises `InputError` at a row that cannot be read.

    `clusters` picks by the Cluster column. Without it, so does `likely_cluster`, if the file has it.
    """
    history, name = History(), str(path)
    try:
        with _rereadable(path) as source:
            calendar = Calendar(lambda: _all_times(source, name), zone)
            reader = JobReader(calendar, partitions)
            history.runs = PastRuns(_runs(source, name, reader, history.skipped))
    except OSError as error:
        raise InputError(name, f"it cannot be read: {error.strerror}.") from None

    _pick_clusters(history, name, clusters, likely_cluster)
    if repeats := history.runs.drop_repeats():
        history.skipped["repeats of another row"] = repeats
    if calendar.has_used_zone:
        history.assumed.append(f"Times without a zone are in {zone}. --time-zone changes that.")
    history.assumed += _assumptions(reader, history.runs.clusters())
    return history


@contextmanager
def _rereadable(path: Path) -> Iterator[Path]:
    """A pipe can be read only once, so it is copied."""
    if not path.is_fifo():
        yield path
        return
    with path.open("rb") as pipe, tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield Path(copy.name)


def _all_times(path: Path, name: str) -> Iterator[str]:
    return (row.cells.get(column, "") for row in read_rows(path, name, COLUMNS) for column in TIMES)


def _runs(path: Path, name: str, reader: JobReader, skipped: Counter[str]) -> Iterator[PastRun]:
    for row in read_rows(path, name, COLUMNS):
        try:
            yield reader.run_of(row)
        except Skip as reason:
            skipped[str(reason)] += 1


def _pick_clusters(history: History, file: str, names: Collection[str], likely: str) -> None:
    found = history.runs.clusters()
    known = {name.casefold() for name in found}
    picked = {name.casefold() for name in names} or known & {likely.casefold()} or known
    if unknown := picked - known:
        has = f"It has those of {listed(found)}." if any(found) else "Has it a Cluster column?"
        raise InputError(file, f"it has no ended GPU job of the cluster {listed(unknown)}. {has}")
    for name in found:
        if name.casefold() not in picked:
            history.skipped["jobs of other clusters"] += history.runs.drop_cluster(name)


def _assumptions(reader: JobReader, clusters: Collection[str]) -> Iterator[str]:
    if len(named := [name for name in clusters if name]) > 1:
        yield f"The jobs of {listed(named)} are taken as one cluster's. --from-cluster picks one."
    if len(types := {kind for name in clusters for kind in reader.gpu_types[name]}) > 1:
        yield f"GPUs of every type count alike: {listed(types)}. --partition picks some of the jobs."
    remarks = sum((reader.remarks[name] for name in clusters), Counter[str]())
    for remark, count in sorted(remarks.items()):
        yield f"{counted(count, 'job')} {remark}."


def listed(names: Collection[str]) -> str:
    return ", ".join(sorted(filter(None, names)))[:300]
