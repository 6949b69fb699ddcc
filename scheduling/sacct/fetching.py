"""Asking sacct itself for a partition's last weeks. Its answer goes through files, and never into memory."""

import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gpuportal.core.lib.tables import InputError
from scheduling.backends.protocol import BackendError
from scheduling.backends.slurm.commands import Commands

from .reading import History, read_history

LONGEST_S = 180
# A job's wait counts from Eligible, when its hold, its dependency and its --begin were out of the way.
_ASKED = "JobID,User,Account,Eligible,Start,End,State,ElapsedRaw,Suspended,TimelimitRaw,AllocTRES"
_HEADER = _ASKED.replace("Eligible", "Submit").split(",")
_START, _END, _STATE = map(_HEADER.index, ("Start", "End", "State"))


def fetch_history(options: Mapping[str, Any], since: datetime, until: datetime) -> History:
    """The runs between those times, given a Slurm cluster's options. One that goes on ends at `until`."""
    command = [
        *("sacct", "--allusers", "--allocations", "--duplicates", "--parsable2", "--noheader"),
        f"--partition={options['partition']}",
        # A relative time, so that no time zone comes into it.
        f"--starttime=now-{int((until - since).total_seconds())}",
        f"--format={_ASKED}",
    ]
    environment = Commands(options["slurm_conf"], options.get("bin_dir", "")).environment
    with tempfile.TemporaryDirectory() as folder:
        answer, table = Path(folder, "answer"), Path(folder, "sacct")
        _run(command, environment | {"SLURM_TIME_FORMAT": "%s"}, answer)
        with answer.open(errors="replace") as lines, table.open("w") as file:
            file.writelines(f"{'|'.join(cells)}\n" for cells in _as_of(until, lines))
        try:
            return read_history(table, zone=UTC)
        except InputError as error:
            raise BackendError(str(error).replace(f"{folder}/", "")) from error


def _run(command: list[str], environment: Mapping[str, str], answer: Path) -> None:
    try:
        with answer.open("wb") as file:
            done = subprocess.run(
                command, env=environment, stdout=file, stderr=subprocess.PIPE, timeout=LONGEST_S, cwd="/"
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = error.strerror if isinstance(error, OSError) else f"It did not answer within {LONGEST_S} s"
        raise BackendError(f"sacct could not be run. {cause}.") from error
    if done.returncode:
        raise BackendError(f"sacct failed: {' '.join(done.stderr.decode(errors='replace').split())[-500:]}")


def _as_of(until: datetime, lines: Iterable[str]) -> Iterator[list[str]]:
    yield _HEADER
    for line in lines:
        cells = line.rstrip("\n").split("|")
        # Where Slurm enforces no associations, an account is any text that its user typed.
        if len(cells) != len(_HEADER):
            continue
        if cells[_START].isdecimal() and not cells[_END].isdecimal():
            cells[_END], cells[_STATE] = str(max(int(cells[_START]), int(until.timestamp()))), ""
        yield cells
