"""Where a batch job writes its output. Slurm 22 shows only the pattern that the job gave."""

import posixpath
import re

from . import fields
from .records import Record


def log_path_of(record: Record) -> str:
    job = record.details
    if not job.get("batch_flag"):
        return ""
    array, _, task = record.id.partition("_")
    pattern = job["standard_output"] or ("slurm-%A_%a.out" if task else "slurm-%j.out")
    values = {
        "%": "%",
        "A": array,
        "a": task or "4294967294",  # Slurm's number for "none"
        "j": record.raw_id,
        "J": record.raw_id,
        "N": job["batch_host"],
        "n": "0",
        "s": "batch",
        "t": "0",
        "u": record.owner,
        "x": record.name,
    }

    def value_of(match: re.Match[str]) -> str:
        value = values.get(match[2], match[0])
        return value.zfill(min(10, fields.number(match[1]))) if value.isdecimal() else value

    return posixpath.join(job["current_working_directory"], re.sub(r"%(\d{0,4})(.)", value_of, pattern))
