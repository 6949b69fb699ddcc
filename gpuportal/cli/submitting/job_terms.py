"""What a job is to be, from flags, a YAML file and the caller's own surroundings."""

import os
import re
import shlex
from argparse import REMAINDER, ArgumentParser, Namespace
from fnmatch import fnmatchcase
from typing import Any

from gpuportal import job_spec
from gpuportal.cli.client import Json, Portal, given
from gpuportal.cli.errors import Failure, WrongCommandLine
from gpuportal.cli.options import add_pool, add_project, pool_to_use, project_to_use
from gpuportal.job_spec import Type

from .job_flags import add_flags

# A file's keys are the API's fields, and so is each flag's `dest`.
FIELDS = ("project", "pool", *(field.name for field in job_spec.FIELDS if field.type is not Type.VARIABLES))
# These describe the caller's session or the caller's own job, and would mislead the new one.
NOT_CARRIED = (
    *(
        "_",
        "PWD",
        "OLDPWD",
        "SHLVL",
        "HOME",
        "USER",
        "LOGNAME",
        "HOSTNAME",
        "MAIL",
        "TERM",
        "LINES",
        "COLUMNS",
    ),
    *("SSH_*", "TMUX*", "STY", "DISPLAY", "XAUTHORITY", "DBUS_*", "XDG_RUNTIME_DIR", "XDG_SESSION_*"),
    *("GPUPORTAL_*", "SLURM_*", "SLURMD_*", "CUDA_VISIBLE_DEVICES", "PET_*", "MASTER_ADDR", "MASTER_PORT"),
    *("RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE"),
)


def add_shared_flags(parser: ArgumentParser) -> None:
    """Those that a shell has too."""
    add_project(parser)
    add_pool(parser)
    add_flags(parser, [field for field in job_spec.FIELDS if field.is_for_shells])
    add_variable_flags(parser)
    parser.add_argument(
        "command", nargs=REMAINDER, metavar="-- COMMAND", help="its words, or one line for sh in quotes"
    )


def add_variable_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-e", "--env", action="append", default=[], metavar="NAME=VALUE", help="set a variable; repeatable")
    add("--clean-env", action="store_true", help="carry none of this shell's variables")


def add_run_flags(parser: ArgumentParser) -> None:
    add_flags(parser, [field for field in job_spec.FIELDS if not field.is_for_shells])


def terms_of(options: Namespace, portal: Portal, from_file: Json) -> Json:
    """The body for the API. Flags win over the file."""
    flags: dict[str, Any] = {field: getattr(options, field, None) for field in FIELDS}
    terms = from_file | given(flags | {"command": command_line(options.command)})
    terms["project"] = project_to_use(portal, terms.get("project"))
    terms["pool"] = pool_to_use(portal, terms.get("pool"))
    variables = from_file.get("environment", {}) | dict(assignment(each, "--env") for each in options.env)
    if terms.get("image") or terms.get("built_in"):
        return terms | {"environment": variables}
    directory = terms.get("working_directory", ".")
    if not directory.startswith("~"):
        terms["working_directory"] = _full_path(directory)
    carried = {} if options.clean_env else carried_variables()
    for name in terms.get("secrets", ()):
        carried.pop(name, None)
    return terms | {"environment": carried | variables}


def variables_of(options: Namespace) -> dict[str, str]:
    carried = {} if options.clean_env else carried_variables()
    return carried | dict(assignment(each, "--env") for each in options.env)


def _full_path(directory: str) -> str:
    try:
        return os.path.abspath(directory)  # noqa: PTH100 (links stay as the caller has them)
    except FileNotFoundError:
        raise Failure("The present directory has been removed. Go to another, or give --directory.") from None


def command_line(words: list[str]) -> str | None:
    words = words[1:] if words[:1] == ["--"] else words
    return words[0] if len(words) == 1 else shlex.join(words) or None


def assignment(text: str, flag: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise WrongCommandLine(f"{flag} takes NAME=VALUE, unlike “{text}”.")
    return name, value


def carried_variables() -> dict[str, str]:
    """Left out too are bash's exported functions, and what is not text."""
    return {
        name: value
        for name, value in os.environ.items()
        if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)
        and not re.search(r"[\ud800-\udfff]", value)
        and not any(fnmatchcase(name, pattern) for pattern in NOT_CARRIED)
    }
