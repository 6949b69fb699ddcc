"""What one of sacct's rows is: a run that held GPUs, or something to skip, and why."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from itertools import product

from gpuportal.core.lib.tables import InputError, Row, decode, quoted
from scheduling.backends.slurm.reading import fields

from .layouts.columns import IDS, NEEDED, is_cut_off, unreadable
from .runs import PastRun
from .times import NOT_YET, Calendar, length_s

MOST_GPUS = 1_000_000
MOST_TYPES = 20
COLUMNS = (
    *NEEDED,
    *IDS,
    *("account", "submit", "partition", "cluster", "nodelist", "state", "allocgres"),
    *("timelimit", "timelimitraw", "elapsed", "elapsedraw", "suspended"),
)
NO_GPU = "jobs that were given no GPU"
# With --truncate, sacct gives these an end.
_NOT_ENDED = ("RUNNING", "SUSPENDED", "PENDING")
# A job, one task of an array or all that still wait, or a part of a heterogeneous job. Then its step, if any.
_JOB_ID = re.compile(r"(?P<job>\d{1,10}(?:[_+]\d{1,10}|_\[.*)?)(?:[.,](?P<step>.+))?")
_RESOURCES = re.compile(r"(?:[^\s=,]+=[^\s=,]+(?:,|$))*")
_MIG_TYPE = re.compile(r"\dg\.\d+gb")

# What can be said of a run. Each follows the number of jobs of which it is true.
_SUSPENDED = "had a time of suspension. sacct does not say when, so it is taken off the end"
_MIG = "ran on MIG slices. Each slice counts as one GPU, as in Slurm. --partition picks some of the jobs"
_REPEATED_HOUR = "had a time in the hour that repeats when clocks go back. The first that fits is taken"
_WITHOUT = "had a {} that is cut off or cannot be read. It is left out"


class Skip(Exception):
    pass


class JobReader:
    """Takes a file's rows in their order, since a step follows its job."""

    def __init__(self, calendar: Calendar, partitions: Collection[str]) -> None:
        self._calendar = calendar
        self._partitions = {name.casefold() for name in partitions}
        self._last_id = ""
        # By cluster.
        self.remarks: dict[str, Counter[str]] = defaultdict(Counter)
        self.gpu_types: dict[str, set[str]] = defaultdict(set)

    def run_of(self, row: Row) -> PastRun:
        """Raises `Skip`. Each cell is read only when it is needed, so a row is never refused for another."""
        if self._is_step(row):
            raise Skip("steps of jobs")
        if self._partitions and not self._partitions & set(_partitions(row)):
            raise Skip("jobs of other partitions")
        if row.cells["start"].casefold() in NOT_YET:
            raise Skip("jobs that have not started")
        if row.cells["end"].casefold() in NOT_YET or row.cells.get("state", "").startswith(_NOT_ENDED):
            raise Skip("jobs that have not ended")
        resources = _resources(row)
        gpus = _gpus(row, resources)

        remarks: set[str] = set()
        started_at, ended_at = self._times(row, remarks)
        job_id, raw_id = _ids(row)
        nodes = _nodes(row, gpus, remarks)
        run = PastRun(
            job_id=job_id,
            raw_id=raw_id,
            user=_name(row, "user"),
            account=_name(row, "account") if row.has("account") else "",
            gpus=gpus,
            nodes=nodes,
            node_count=fields.resource(resources, "node") or len(nodes) or 1,
            submitted_at=self._submitted_at(row, started_at, remarks),
            started_at=started_at,
            ended_at=ended_at,
            time_limit_s=_time_limit_s(row, remarks),
            was_suspended=_SUSPENDED in remarks,
            cluster=_text(row, "cluster") if row.has("cluster") else "",
            was_preempted=row.cells.get("state", "").startswith("PREEMPTED"),
        )
        for kind, _ in fields.gpus_by_type(resources):
            if _MIG_TYPE.search(kind):
                remarks.add(_MIG)
            if kind and kind.isprintable() and len(self.gpu_types[run.cluster]) < MOST_TYPES:
                self.gpu_types[run.cluster].add(kind)
        self.remarks[run.cluster].update(remarks)
        return run

    def _is_step(self, row: Row) -> bool:
        """A spreadsheet turns job 7 into 7.0, or step 7.0 into 7. But a step has no user or partition."""
        written = next(row.cells[column] for column in IDS if column in row.cells)
        if not (match := _JOB_ID.fullmatch(written)):
            return is_cut_off(written) and not row.has("user")
        job, step = match["job"], match["step"]
        if not row.has("user"):
            return bool(step) or job == self._last_id or row.cells.get("partition") == ""
        if step and (job == self._last_id or not step.isdecimal()):
            return True
        self._last_id = written
        return False

    def _times(self, row: Row, remarks: set[str]) -> tuple[datetime, datetime]:
        """From its start, for as long as it ran."""
        starts, ends = (self._calendar.moments(_whole(row, column), column) for column in ("start", "end"))
        spans = [(start, int((end - start).total_seconds())) for start, end in product(starts, ends)]
        if not (spans := [span for span in spans if span[1] >= 0]):
            raise row.error("it ends before it starts.")
        elapsed_s, suspended_s = length_s(row, "elapsed"), length_s(row, "suspended")
        if elapsed_s is None and suspended_s is None and row.has("suspended"):
            cause = f"suspended is {quoted(row.cells['suspended'])}, so how long the job ran is unknown."
            raise unreadable(row.file, cause, row.line)
        if elapsed_s is not None:
            miss_s = {span: abs(span[1] - elapsed_s - (suspended_s or 0)) for span in spans}
            spans = [span for span in spans if miss_s[span] == min(miss_s.values())]
        if len(spans) > 1:
            remarks.add(_REPEATED_HOUR)

        started_at, span_s = spans[0]
        # A spreadsheet may have cut the times to the minute, and Elapsed to what it shows, such as 1:30.
        is_whole = row.has("elapsedraw") or row.cells.get("elapsed", "").count(":") == 2
        if elapsed_s is None or not is_whole or elapsed_s > span_s + 60:
            elapsed_s = span_s - (suspended_s or 0)
        if elapsed_s <= 0:
            raise Skip("jobs that ran for no time")
        if suspended_s or elapsed_s <= span_s - 60:
            remarks.add(_SUSPENDED)
        return started_at, started_at + timedelta(seconds=elapsed_s)

    def _submitted_at(self, row: Row, started_at: datetime, remarks: set[str]) -> datetime:
        try:
            return min([started_at, *self._calendar.moments(_whole(row, "submit"), "submit")])
        except InputError:
            remarks.add(_WITHOUT.format("Submit"))
            return started_at


def _whole(row: Row, column: str) -> Row:
    if is_cut_off(cell := row.cells.get(column, "")):
        raise unreadable(row.file, f"sacct has cut {column} off, at {quoted(cell)}.", row.line)
    return row


def _name(row: Row, column: str) -> str:
    return _text(_whole(row, column), column)


def _text(row: Row, column: str) -> str:
    text = row.text(column)
    return text if text.isascii() else decode(text.encode(errors="surrogateescape"), row.file)


def _partitions(row: Row) -> list[str]:
    if "partition" not in row.cells:
        raise unreadable(row.file, "the header lacks partition.")
    return _whole(row, "partition").cells["partition"].casefold().split(",")


def _ids(row: Row) -> tuple[str, str]:
    """As people know it, and Slurm's own number. Either stands in for the other."""
    columns = [column for column in IDS if column in row.cells]
    matches = [_JOB_ID.fullmatch(row.cells[column]) for column in columns]
    ids = [match["job"] for match in matches if match and not (match["step"] or "").strip("0")]
    if not ids or not ids[0].isprintable():
        written = quoted(_whole(row, columns[0]).cells[columns[0]])
        raise row.error(f"{columns[0]} must be a job's id such as 1234 or 1234_7, not {written}.")
    return ids[0][:80], ids[-1][:80]


def _resources(row: Row) -> str:
    resources = _whole(row, "alloctres").cells["alloctres"].casefold()
    if not _RESOURCES.fullmatch(resources) or re.search(r"gres/gpu(:[^=,]*)?=(?!\d{1,9}(,|$))", resources):
        raise row.error(f"alloctres must be like cpu=8,gres/gpu=1, not {quoted(row.cells['alloctres'])}.")
    return resources


def _gpus(row: Row, resources: str) -> int:
    # Up to Slurm 20.02, AllocGRES has the GPUs even where AllocTRES does not.
    gpus = fields.gpu_count(resources) or fields.gpu_count(
        _whole(row, "allocgres").cells.get("allocgres", "")
    )
    if gpus > MOST_GPUS:
        raise row.error(f"it has more than the limit of {MOST_GPUS:,} GPUs.")
    if gpus:
        return gpus
    if re.search(r"gres/(shard|mps)\b", resources):
        raise Skip("jobs that had only a share of a GPU, as shards or by MPS")
    raise Skip(NO_GPU if resources else "jobs whose AllocTRES is empty")


def _nodes(row: Row, gpus: int, remarks: set[str]) -> tuple[str, ...]:
    hostlist = row.cells.get("nodelist", "")
    if not re.fullmatch(r"[\w.,\[\]-]*", hostlist):
        remarks.add(_WITHOUT.format("NodeList"))
        return ()
    return tuple(fields.node_names(hostlist, most=min(gpus, fields.MOST_NODES)))


def _time_limit_s(row: Row, remarks: set[str]) -> int | None:
    """None where the file has none, or says UNLIMITED or Partition_Limit."""
    limit_s = length_s(row, "timelimit", raw_unit_s=60)
    if limit_s is None and any(
        row.cells.get(name, "")[:1].isdecimal() for name in ("timelimit", "timelimitraw")
    ):
        remarks.add(_WITHOUT.format("Timelimit"))
    return limit_s or None
