"""The portal's side of folders.sh, with which every backend measures and deletes ended jobs' files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from pathlib import Path
from shlex import join, quote

from .protocol import FilesReport

IS_MINE = Path(__file__).with_name("is_mine.sh").read_text()
SCRIPT = IS_MINE + Path(__file__).with_name("folders.sh").read_text()
# What a job writes in its own folder. The rest is the portal's, such as its logs.
JOBS_OWN = ("checkpoints", "work")
# The exit codes of `timeout`: GNU's, and BusyBox's.
TIMED_OUT = ("124", "143")


class Action(StrEnum):
    MEASURE = "measure"
    DELETE = "delete"


@dataclass(frozen=True)
class Visit:
    action: Action
    # By run key.
    folders: Mapping[str, Sequence[str]]
    # Folders that it has not begun by then are left for the next visit.
    begin_within_s: int = 5
    longest_step_s: int = 30

    @property
    def timeout_s(self) -> int:
        """The last folder can take five steps."""
        return self.begin_within_s + 5 * self.longest_step_s + 5

    def script(self, *, then_remove_if_empty: Sequence[str] = ()) -> str:
        folders = [folder for of_one_run in self.folders.values() for folder in of_one_run]
        arguments = [self.action, str(self.begin_within_s), str(self.longest_step_s), *folders]
        prune = f"rmdir {join(then_remove_if_empty)} 2>/dev/null || true\n" if then_remove_if_empty else ""
        return f"set -- {join(arguments)}\n{SCRIPT}{prune}"

    def reports(self, printed: bytes) -> dict[str, FilesReport]:
        """Without the runs that it did not finish."""
        lines = iter(printed.decode(errors="replace").split("\n")[:-1])
        reports = {}
        for key, folders in self.folders.items():
            parts = [report for line in islice(lines, len(folders)) if (report := self._report(line))]
            if len(parts) == len(folders):
                reports[key] = together(parts)
        return reports

    def _report(self, line: str) -> FilesReport | None:
        code, _, said = line.partition(" ")
        # du gives a total even if part of the folder is closed to it.
        if self.action == Action.MEASURE and (total := re.fullmatch(r"(\d{1,14})\t\.", said)):
            return FilesReport(size_bytes=int(total[1]) * 1024)
        if code == "0":
            return FilesReport()
        if code not in TIMED_OUT:
            return FilesReport(problem="".join(filter(str.isprintable, said[:300])) or "It gave no answer.")
        if self.action == Action.MEASURE:
            return FilesReport(problem=f"It holds more files than can be counted in {self.longest_step_s} s.")
        return None


def together(parts: Sequence[FilesReport]) -> FilesReport:
    problem = next((part.problem for part in parts if part.problem), "")
    return FilesReport(sum(part.size_bytes for part in parts), problem)


def visit_to_job_folders(action: Action, job_folders: Mapping[str, str], **limits: int) -> tuple[Visit, str]:
    """For an engine, where a job's folder is all its owner's. Return the visit and its script."""
    own = {key: [f"{folder}/{part}" for part in JOBS_OWN] for key, folder in job_folders.items()}
    visit = Visit(action, own, **limits)
    if action == Action.MEASURE:
        return visit, visit.script()
    # Left by a last run that was killed with its script: see rank.sh.
    leftovers = "".join(f"rm -f {quote(folder)}/alive-* 2>/dev/null\n" for folder in job_folders.values())
    emptied = [path for key, folder in job_folders.items() for path in (*own[key], folder)]
    return visit, leftovers + visit.script(then_remove_if_empty=emptied)
