"""What the commands' options share: their defaults, and their completion."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterable
from typing import Any

from gpuportal.client import Portal, PortalError
from gpuportal.client.jobs import OPEN_STATES
from gpuportal.client.terms import own_projects, pool_names
from gpuportal.core.lib.plain_text import plain

from .connecting import connect
from .errors import Failure
from .job_numbers import job_number

Names = Callable[[Portal], Iterable[object]]


def add_command(
    subparsers: Any,
    name: str,
    run: Callable[[Namespace], int | None],
    *,
    json: bool = True,
    example: str = "",
) -> ArgumentParser:
    """The function's docstring is the command's help, and its first line the summary."""
    lines = [line.strip() for line in (run.__doc__ or "").splitlines()]
    parser = subparsers.add_parser(
        name,
        help=lines[0],
        description="\n".join(lines),
        epilog=example and f"examples:\n{example}",
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    if json:
        parser.add_argument("--json", action="store_true", help="print the API's answer, for scripts")
    parser.set_defaults(run=run)
    return parser


def add_completed(parser: Any, names: Names, *flags: str, **options: Any) -> None:
    """Add an argument whose values Tab asks the portal for."""

    def complete(**_: object) -> list[str]:
        try:
            return [plain(name) for name in names(connect(timeout=2))]
        except PortalError:
            return []

    parser.add_argument(*flags, **options).completer = complete


def add_job(parser: Any, *, only_reads: bool = False, **options: Any) -> None:
    help = "its number in the portal or in Slurm; portal:17 and slurm:17 say which"
    add_completed(parser, _open_jobs, "job", metavar="JOB", help=help, **{"type": job_number} | options)
    parser.set_defaults(only_reads=only_reads)


def add_project(parser: Any, help: str = "by default, your only or your default project") -> None:
    add_completed(parser, own_projects, "-p", "--project", help=help)


def add_pool(parser: Any, help: str = "by default, the project's") -> None:
    add_completed(parser, pool_names, "--pool", help=help)


def number(text: str) -> int:
    """As the pages write it, too: #12."""
    digits = text.removeprefix("#")
    if not (digits.isascii() and digits.isdecimal() and len(digits) < 19):
        raise ArgumentTypeError(f"“{text}” is not a whole number")
    return int(digits)


def amount(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def check_names(
    portal: Portal, *, pool: str | None, project: str | None = None, user: str | None = None
) -> None:
    """For a list that came back empty, as it also does for a misspelt name."""
    if pool and pool not in (pools := pool_names(portal)):
        raise Failure(f"There is no pool named {pool}. There are: {', '.join(sorted(pools)) or 'none yet'}.")
    if user and not any(portal.each("people/", username=user)):
        raise Failure(f"Nobody has the username {user}.")
    if project:
        paths = [each["path"] for each in portal.each("accounts/", is_project=True)]
        if project.casefold() not in map(str.casefold, paths):
            alike = [path for path in paths if project.casefold() in path.casefold()]
            guess = f" Did you mean {' or '.join(sorted(alike)[:5])}?" if alike else ""
            raise Failure(f"There is no project with the path {project}.{guess}")


def _open_jobs(portal: Portal) -> list[int]:
    return [job["id"] for job in portal.get("jobs/", owner=portal.username, state=OPEN_STATES)["results"]]
