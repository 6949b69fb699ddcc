"""Reads the ended GPU jobs out of `sacct -P` output. Needs no Django."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from pathlib import Path

from gpuportal import limits
from gpuportal.tables import InputError, Row, quoted, read_file, read_table
from scheduling.backends.slurm import fields

from .times import Calendar, time_limit_s

MOST_GPUS = 1_000_000
COLUMNS = ("user", "start", "end", "alloctres")
OPTIONAL = ("jobid", "jobidraw", "account", "submit", "partition", "nodelist", "timelimit", "timelimitraw")
TIMES = ("submit", "start", "end")
FREE_TEXT = ("jobname", "comment", "admincomment", "systemcomment", "workdir", "submitline", "constraints")
# A job, one task of an array or all that still wait, or a part of a heterogeneous job. Then its step, if any.
_JOB_ID = re.compile(r"(?P<job>\d+(?:[_+]\d+|_\[.*)?)(?P<step>\..+)?")


@dataclass(frozen=True, slots=True)
class PastRun:
    """A job that was requeued has one for each time that it ran."""

    job_id: str
    raw_id: str
    user: str
    account: str
    gpus: int
    nodes: tuple[str, ...]
    node_count: int
    submitted_at: datetime
    started_at: datetime
    ended_at: datetime
    time_limit_s: int | None

    @property
    def length_s(self) -> int:
        return int((self.ended_at - self.started_at).total_seconds())


@dataclass
class History:
    runs: list[PastRun] = field(default_factory=list)
    # Rows, by what they were.
    skipped: Counter[str] = field(default_factory=Counter)
    assumed: list[str] = field(default_factory=list)


class _Skip(Exception):
    pass


def read_history(path: Path, *, zone: tzinfo, partitions: Collection[str] = ()) -> History:
    """Raises `InputError` at a row that cannot be read."""
    history, text = History(), read_file(path, most_megabytes=limits.SACCT_BYTES // limits.MIB)
    # The table is read twice and no row is kept, so a file with too many is refused in little memory.
    times = (row.cells.get(name, "") for row in _rows(text, path, partitions) for name in TIMES)
    calendar = Calendar(times, zone)
    runs: dict[tuple[str, datetime], PastRun] = {}
    types: set[str] = set()
    for row in _rows(text, path, partitions):
        try:
            if why_not := _why_not(row, partitions):
                raise _Skip(why_not)
            run = _run_of(row, calendar)
            if runs.setdefault((run.job_id, run.started_at), run) is not run:
                raise _Skip("repeats of another row")
            types.update(kind for kind, _ in fields.gpus_by_type(_resources(row)) if kind)
        except _Skip as reason:
            history.skipped[str(reason)] += 1

    history.runs = sorted(runs.values(), key=lambda run: (run.submitted_at, run.started_at, run.job_id))
    history.assumed.append(f"Times without a zone are in {zone}. --time-zone changes that.")
    if len(types) > 1:
        named = ", ".join(sorted(types))[:300]
        history.assumed.append(
            f"GPUs of every type count alike: {named}. --partition picks some of the jobs."
        )
    return history


def _rows(text: str, path: Path, partitions: Collection[str]) -> Iterator[Row]:
    columns = [*COLUMNS, "partition"] if partitions else COLUMNS
    return read_table(
        text, str(path), columns, optional=OPTIONAL, unquoted=FREE_TEXT, most_rows=limits.SACCT_ROWS
    )


def _why_not(row: Row, partitions: Collection[str]) -> str:
    if row.cells["alloctres"].casefold() == "alloctres":
        return "repeats of the header"
    if _job_id(row)["step"]:
        return "steps of jobs"
    if partitions and row.cells["partition"].casefold() not in map(str.casefold, partitions):
        return "jobs of other partitions"
    if row.has("alloctres") and "=" not in row.cells["alloctres"]:
        raise row.error(f"alloctres must be like cpu=8,gres/gpu=1, not {quoted(row.cells['alloctres'])}.")
    return "" if fields.gpu_count(_resources(row)) else "jobs that were given no GPU"


def _run_of(row: Row, calendar: Calendar) -> PastRun:
    started_at = calendar.moment(row, "start")
    ended_at = calendar.moment(row, "end", after=started_at)
    if not (started_at and ended_at):
        raise _Skip("jobs that have not ended")
    if ended_at < started_at:
        raise row.error("it ends before it starts.")
    if ended_at == started_at:
        raise _Skip("jobs that ran for no time")
    if (gpus := fields.gpu_count(_resources(row))) > MOST_GPUS:
        raise row.error(f"it has more than the limit of {MOST_GPUS:,} GPUs.")
    job_id = _job_id(row)["job"]
    nodes = tuple(fields.node_names(_long_text(row, "nodelist"), most=min(gpus, fields.MOST_NODES)))
    return PastRun(
        job_id=job_id,
        raw_id=row.text("jobidraw") if row.has("jobidraw") else job_id,
        user=row.text("user"),
        account=row.text("account") if row.has("account") else "",
        gpus=gpus,
        nodes=nodes,
        node_count=fields.resource(_resources(row), "node") or len(nodes) or 1,
        submitted_at=min(calendar.moment(row, "submit") or started_at, started_at),
        started_at=started_at,
        ended_at=ended_at,
        time_limit_s=time_limit_s(row),
    )


def _job_id(row: Row) -> re.Match[str]:
    column = next((name for name in ("jobid", "jobidraw") if name in row.cells), None)
    if column is None:
        raise InputError(row.file, "the header lacks jobid.")
    if match := _JOB_ID.fullmatch(row.text(column)):
        return match
    raise row.error(f"{column} must be a job's id such as 1234 or 1234_7, not {quoted(row.cells[column])}.")


def _resources(row: Row) -> str:
    return _long_text(row, "alloctres").casefold()


def _long_text(row: Row, column: str) -> str:
    return row.text(column, longest=None) if row.has(column) else ""
