"""`sacct --json`, of Slurm 21.08 and later, as the rows that `sacct --parsable2` would print."""

import re
from collections.abc import Iterator
from typing import Any, TextIO

import ijson

from gpuportal.core.lib.tables import Row
from scheduling.backends.slurm.reading import fields

from .columns import unreadable

# Slurm's NO_VAL. Some releases print it, or the number after it, for "none" and "infinite".
_NO_VALUE = 2**32 - 2


class _Parsable:
    """ijson takes only valid UTF-8, which a job's name need not be, and crashes on thousands of digits."""

    def __init__(self, text: TextIO) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        return re.sub(rb"(\d{99})\d+", rb"\1", self._text.read(size).encode(errors="replace"))


def rows(text: TextIO, file: str) -> Iterator[Row]:
    count = 0
    try:
        jobs = ijson.items(_Parsable(text), "jobs.item", multiple_values=True)
        for count, job in enumerate(jobs, start=1):
            yield Row(f"{file}, entry {count} of jobs", 0, ",", _cells(job))
    except ijson.JSONError:
        raise unreadable(file, f"its JSON is damaged or ends early, after entry {count} of jobs.") from None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
        raise unreadable(file, f"entry {count} of jobs is not as `sacct --json` prints a job.") from None


def _cells(job: dict[str, Any]) -> dict[str, str]:
    time = job["time"]
    cells = {
        "jobid": _job_id(job),
        "jobidraw": job["job_id"],
        "user": job.get("user") or job.get("association", {}).get("user"),
        "nodelist": job.get("nodes"),
        "state": " ".join(fields.words(job.get("state", {}).get("current"))),
        "submit": _number(time.get("submission")) or "",
        "start": _number(time["start"]) or "",
        "end": _number(time["end"]) or "",
        "elapsedraw": _number(time.get("elapsed")),
        "timelimitraw": _number(time.get("limit")),
        "alloctres": ",".join(map(_resource, job["tres"]["allocated"] or ())),
        **{column: job.get(column) for column in ("account", "partition", "cluster")},
    }
    return {column: "" if value is None else str(value) for column, value in cells.items()}


def _job_id(job: dict[str, Any]) -> str:
    for kind, mark, part in (("array", "_", "task_id"), ("het", "+", "job_offset")):
        whole = job.get(kind, {})
        if (first := _number(whole.get("job_id"))) and (index := _number(whole.get(part))) is not None:
            return f"{first}{mark}{index}"
    return str(job["job_id"])


def _number(value: Any) -> int | None:
    return number if fields.is_set(value) and 0 <= (number := fields.number(value)) < _NO_VALUE else None


def _resource(entry: dict[str, Any]) -> str:
    name = f"{entry['type']}/{entry['name']}" if entry.get("name") else entry["type"]
    return f"{name}={fields.number(entry['count'])}"
