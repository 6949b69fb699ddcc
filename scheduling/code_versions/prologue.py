"""Puts prologue.sh in front of a launch's command. It is the same on every backend."""

from dataclasses import replace
from pathlib import Path
from shlex import quote

from django.conf import settings
from django.urls import reverse

from gpuportal import limits
from scheduling.backends.one_program import PROLOGUE_CALL, PROLOGUE_VARIABLE
from scheduling.backends.protocol import Launch, LaunchRefused
from scheduling.models import CodeVersion, Job

SCRIPT = Path(__file__).with_name("prologue.sh").read_text()
IMPORT_HOOK = Path(__file__).with_name("frozen_imports.py").read_text()

# These run in the command's own shell, which the script's subshell cannot change.
_ENTER_SNAPSHOT = """\
export GPUPORTAL_SNAPSHOT_DIR="${GPUPORTAL_CHECKPOINT_DIR%/*}/work/code"
export GPUPORTAL_ORIGINAL_DIR="$(cat "${GPUPORTAL_SNAPSHOT_DIR%/*}/python/original")"
export PYTHONPATH="${GPUPORTAL_SNAPSHOT_DIR%/*}/python${PYTHONPATH:+:$PYTHONPATH}"
"""
# A program that began now would have missed its signal.
_HEED_NOTICE = '[ ! -e "$GPUPORTAL_NOTICE_FILE" ] || exit 143\n'


def with_prologue(launch: Launch, job: Job) -> Launch:
    """A job with neither a working directory nor a snapshot has no code to compare, and is left as it is."""
    version = job.code_version
    is_frozen = version is not None and version.is_snapshot
    if job.submission_id or not job.record_code or not (job.working_directory or is_frozen):
        return launch

    values = {"directory": job.working_directory, "subfolder": "", "code_url": ""}
    values["largest_code"] = str(limits.CODE_FILE_BYTES)
    variables = {}
    if version and version.is_kept and version.file_count:
        values |= {"subfolder": version.subfolder, "code_url": _url_of(version)}
    if version and version.is_snapshot:
        if not version.is_kept:
            raise LaunchRefused("Its snapshot has been removed.")
        variables = {"GPUPORTAL_SUBMITTED_DIR": version.folder, "GPUPORTAL_COMMIT": version.commit}
        script = _subshell(values | {"import_hook": IMPORT_HOOK}, "unpack_and_compare")
        script += f'{_ENTER_SNAPSHOT}cd "$GPUPORTAL_SNAPSHOT_DIR"/{quote(version.subfolder)} || exit 126\n'
    else:
        script = _subshell(values, "compare")
    # In a variable, since a command can be as long as an argument may be, and others can see arguments.
    variables[PROLOGUE_VARIABLE] = f"unset {PROLOGUE_VARIABLE}\n{script}{_HEED_NOTICE}"
    return replace(
        launch,
        command=PROLOGUE_CALL + launch.command,
        # The node may not have the original.
        working_directory="" if is_frozen else launch.working_directory,
        environment={**launch.environment, **variables},
    )


def _subshell(values: dict[str, str], function: str) -> str:
    assignments = "".join(f"{name}={quote(value)}\n" for name, value in values.items())
    return f"(\n{assignments}{SCRIPT}{function}\n) || exit\n"


def _url_of(version: CodeVersion) -> str:
    return settings.PORTAL_URL + reverse("api:code-checksums", args=[version.token]).removesuffix(
        "checksums/"
    )
