"""What a job is to be, from flags and a YAML file."""

import re
import shlex
import shutil
from argparse import REMAINDER, ArgumentParser, Namespace
from typing import Any

from gpuportal import job_spec
from gpuportal.cli.errors import WrongCommandLine
from gpuportal.cli.job_numbers import resolve_parents
from gpuportal.cli.options import add_pool, add_project
from gpuportal.client.connection import Json, given
from gpuportal.client.terms import carried_variables
from gpuportal.job_spec import Type

from .job_flags import add_flags

# A file's keys are the client's options, and so is each flag's `dest`.
FIELDS = (
    "project",
    "pool",
    "snapshot",
    *(field.name for field in job_spec.FIELDS if field.type is not Type.VARIABLES),
)


def add_shared_flags(parser: ArgumentParser) -> None:
    """Those that a shell has too."""
    add_project(parser)
    add_pool(parser, "or several, as h100,a100, for whichever can start it first; by default, the project's")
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
    parser.add_argument(
        "--snapshot",
        action="store_const",
        const=True,
        help="run the code as it is now, whatever is edited later",
    )


def options_of(options: Namespace, from_file: Json) -> Json:
    """The arguments for `Portal.submit`. Flags win over the file."""
    flags: dict[str, Any] = {field: getattr(options, field, None) for field in FIELDS}
    flags |= {field: resolve_parents(flags[field]) for field in ("after", "after_any") if flags[field]}
    terms = from_file | given(flags | {"command": command_line(options.command)})
    variables = from_file.get("environment", {}) | dict(assignment(each, "--env") for each in options.env)
    return terms | {"environment": variables, "clean_env": options.clean_env}


def variables_of(options: Namespace) -> dict[str, str]:
    carried = {} if options.clean_env else carried_variables()
    return carried | dict(assignment(each, "--env") for each in options.env)


def command_line(words: list[str]) -> str | None:
    if words and _is_stray_value(words):
        raise WrongCommandLine(
            f"“{words[0]}” would be taken for the command. A flag takes one value, so repeat the flag, as in "
            "--after 12 --after 13. If it is the command, put -- before it."
        )
    words = words[1:] if words[:1] == ["--"] else words
    return words[0] if len(words) == 1 else shlex.join(words) or None


def _is_stray_value(words: list[str]) -> bool:
    """As in `--after 12 13 -- train`. All from there on would be the command, even --dry-run."""
    first, *rest = words
    if first == "--" or "/" in first or shutil.which(first):
        return False
    return "--" in rest or bool(re.fullmatch(r"(sweep:|pipeline:)?[\d.,]+", first))


def assignment(text: str, flag: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise WrongCommandLine(f"{flag} takes NAME=VALUE, unlike “{text}”.")
    return name, value
