"""Measuring and removing what ended jobs have left on this machine.

Whatever a job could write is only ever walked as its owner, so its links can lead root nowhere.
"""

import os
import shutil
import stat
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from scheduling.backends.folders import Action, Visit, together
from scheduling.backends.protocol import FilesReport, RunRef

from .job_folder import JobFolder
from .orders import DEFAULT_PATH
from .supervisor.run_folder import RunFolder

BEGIN_WITHIN_S = 5


def for_each_run(
    runs: Sequence[RunRef], work: Callable[[RunRef], FilesReport | None]
) -> dict[str, FilesReport]:
    """Without those that `work` did not finish, or that there was no time for."""
    reports, deadline = {}, time.monotonic() + BEGIN_WITHIN_S
    for run in runs:
        try:
            if report := work(run):
                reports[run.key] = report
        except (OSError, subprocess.TimeoutExpired) as error:
            reports[run.key] = FilesReport(problem=str(error)[-300:])
        if time.monotonic() > deadline:
            break
    return reports


def remove_run(run: RunFolder, job_folders: Sequence[JobFolder]) -> FilesReport:
    with suppress(FileNotFoundError):
        shutil.rmtree(run.path)
    for job in job_folders:
        if _is_folder(job.path):
            job.notice_file(run.path.name).unlink(missing_ok=True)
            _visit(Action.DELETE, job.done_files)
            _remove_if_empty(job)
    return FilesReport()


def visit_job(action: Action, job_folders: Sequence[JobFolder]) -> FilesReport | None:
    parts = []
    for job in job_folders:
        if job.path.is_symlink():
            return FilesReport(problem=f"{job.path} is a link.")
        for folder in (job.checkpoints, job.work):
            if (report := _visit(action, folder)) is None:
                return None
            parts.append(report)
        if action == Action.DELETE:
            _remove_if_empty(job)
    return together(parts)


def _visit(action: Action, folder: Path) -> FilesReport | None:
    if not _is_folder(folder):
        if action == Action.DELETE:
            folder.unlink(missing_ok=True)
        return FilesReport()
    with os.scandir(folder) as entries:
        if next(entries, None) is None:
            return FilesReport()

    owner, visit = folder.lstat(), Visit(action, {"": ["."]})
    is_anothers = owner.st_uid != os.geteuid()
    # It enters the folder before it gives up root, since the way there may be closed to the job's owner.
    shell = subprocess.run(
        ["/bin/sh", "-s"],
        input=visit.script().encode(),
        cwd=folder,
        env={"PATH": DEFAULT_PATH},
        user=owner.st_uid if is_anothers else None,
        group=owner.st_gid if is_anothers else None,
        extra_groups=[] if is_anothers else None,
        capture_output=True,
        timeout=visit.timeout_s,
    )
    return visit.reports(shell.stdout).get("")


def _remove_if_empty(job: JobFolder) -> None:
    for folder in (job.checkpoints, job.work, job.done_files, job.path):
        with suppress(OSError):
            folder.rmdir()


def _is_folder(path: Path) -> bool:
    try:
        return stat.S_ISDIR(path.lstat().st_mode)
    except FileNotFoundError:
        return False
