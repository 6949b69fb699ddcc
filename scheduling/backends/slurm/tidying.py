"""Measuring and removing what ended jobs have left: as their owner, in one shell for many jobs."""

import pwd
from collections.abc import Sequence

from scheduling.backends.folders import JOBS_OWN, Action, Visit, visit_to_job_folders
from scheduling.backends.protocol import BackendError, FilesReport, LaunchRefused, RunRef

from .commands import Commands, owner_named
from .run_files import RunFiles


def visit_jobs(
    commands: Commands, jobs_dir: str, runs: Sequence[RunRef], action: Action
) -> dict[str, FilesReport]:
    if (owner := _owner_of(runs)) is None:
        return {run.key: FilesReport() for run in runs}
    folders = {run.key: RunFiles(commands, jobs_dir, owner, run).job_folder for run in runs}
    visit, script = visit_to_job_folders(action, folders)
    printed = commands.shell_as(owner, script, name="Reading the jobs' folders", timeout_s=visit.timeout_s)
    return visit.reports(printed)


def remove_logs(commands: Commands, jobs_dir: str, runs: Sequence[RunRef]) -> dict[str, FilesReport]:
    if (owner := _owner_of(runs)) is None:
        return {run.key: FilesReport() for run in runs}
    files = [RunFiles(commands, jobs_dir, owner, run) for run in runs]
    visit = Visit(Action.DELETE, {each.run.key: _portals_folders(each) for each in files})
    emptied = [
        *(folder for folders in visit.folders.values() for folder in folders),
        *(
            f"{job_folder}/{part}".rstrip("/")
            for job_folder in {each.job_folder for each in files}
            for part in ("runs", *JOBS_OWN, "")
        ),
    ]
    script = visit.script(then_remove_if_empty=emptied)
    return visit.reports(commands.shell_as(owner, script, name="Removing logs", timeout_s=visit.timeout_s))


def _portals_folders(files: RunFiles) -> list[str]:
    """An sbatch job's output is a file that its owner named. Only the wrapper's own files go."""
    if not files.run.submission_id:
        return [files.folder]
    of_wrapper = f"{files.job_folder}/runs"
    return [] if files.run.log_path.startswith(of_wrapper) else [of_wrapper]


def _owner_of(runs: Sequence[RunRef]) -> pwd.struct_passwd | None:
    """None for runs that had no Unix account, and so never started."""
    (account,) = {run.unix_account for run in runs}
    try:
        return owner_named(account) if account else None
    except LaunchRefused as refusal:
        raise BackendError(str(refusal)) from refusal
