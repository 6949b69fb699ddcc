"""What a job is to be, from flags, a YAML file and the caller's own surroundings."""

import os
import re
import shlex
from argparse import REMAINDER, ArgumentParser, Namespace
from fnmatch import fnmatchcase
from typing import Any

from .client import Json, Portal, given
from .errors import Failure, WrongCommandLine
from .options import add_pool, add_project, amount, pool_to_use, project_to_use

DEFAULTS: Json = {"gpus": 1}
# A file's keys are the API's fields, and so is each flag's `dest`.
FIELDS = (
    *("project", "pool", "cluster", "name", "command", "built_in", "image", "working_directory"),
    *("gpus", "gpus_per_node", "cpus_per_gpu", "memory_gb_per_gpu", "labels", "excluded_nodes"),
    *("slice", "grace", "notice_signal", "funded", "resumable", "priority", "time_limit", "retries"),
)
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
    add = parser.add_argument
    add("-g", "--gpus", type=int, metavar="N", help="1 by default")
    add("-s", "--slice", metavar="DURATION", help="protected time, such as 15m or 2h; usually 1h")
    add("--grace", metavar="DURATION", help="from the notice to the kill; 1m by default")
    add("--spare", dest="funded", action="store_const", const=False, help="run free, and yield at any time")
    add("--name")
    add("--priority", type=int, metavar="N", help="orders jobs inside your project")
    add("--time-limit", metavar="DURATION", help="over all of its runs")
    add("-e", "--env", action="append", default=[], metavar="NAME=VALUE", help="set a variable; repeatable")
    add("--clean-env", action="store_true", help="carry none of this shell's variables")
    add("-C", "--directory", dest="working_directory", metavar="PATH", help="by default, the present one")
    add("command", nargs=REMAINDER, metavar="-- COMMAND", help="its words, or one line for sh in quotes")


def add_run_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--no-resume", dest="resumable", action="store_const", const=False, help="end if preempted")
    add("--retries", type=int, metavar="N", help="run again this often after a non-zero exit")
    signals = ["SIGTERM", "SIGINT", "SIGUSR1", "SIGUSR2", "none"]
    add(
        "--notice", dest="notice_signal", choices=signals, help="the signal; none leaves just the notice file"
    )
    add = parser.add_argument_group("where it runs").add_argument
    add("--cluster")
    add("--image", help="for Kubernetes; your directory and variables are then not carried")
    add("--gpus-per-node", type=int, metavar="N")
    add("--cpus-per-gpu", type=int, metavar="N")
    add("--memory-gb-per-gpu", type=amount, metavar="N")
    add("--label", dest="labels", action="append", metavar="LABEL", help="only on nodes with it; repeatable")
    add("--exclude", dest="excluded_nodes", action="append", metavar="NODE", help="repeatable")
    add("--built-in", metavar="NAME", help="in the demo, instead of a command")


def terms_of(options: Namespace, portal: Portal, from_file: Json) -> Json:
    """The body for the API. Flags win over the file."""
    flags: dict[str, Any] = {field: getattr(options, field, None) for field in FIELDS}
    terms = DEFAULTS | from_file | given(flags | {"command": command_line(options.command)})
    terms["project"] = project_to_use(portal, terms.get("project"))
    terms["pool"] = pool_to_use(portal, terms.get("pool"))
    if "slice" not in terms:
        terms["slice"] = _usual_slice(portal, terms["pool"])
    variables = from_file.get("environment", {}) | dict(assignment(each, "--env") for each in options.env)
    if terms.get("image") or terms.get("built_in"):
        return terms | {"environment": variables}
    directory = terms.get("working_directory", ".")
    if not directory.startswith("~"):
        terms["working_directory"] = _full_path(directory)
    return terms | {"environment": ({} if options.clean_env else carried_variables()) | variables}


def _usual_slice(portal: Portal, pool_name: str) -> str:
    """A pool that is not there is for the portal to refuse."""
    return next((pool["usual_slice"] for pool in portal.each("pools/") if pool["name"] == pool_name), "1h")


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
