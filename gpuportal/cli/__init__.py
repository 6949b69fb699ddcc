# PYTHON_ARGCOMPLETE_OK
"""The `gpuportal` command. Each module in PARTS adds subcommands, and imports what is slow only to run."""

import os
import signal
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence

from gpuportal import __version__
from gpuportal.client import PortalError

from . import shell
from .commands import (
    bookings,
    budgets,
    code,
    collect,
    control,
    job_files,
    jobs,
    login,
    logs,
    managing,
    money,
    nodes,
    pipelines,
    printing,
    run,
    secrets,
    server,
)
from .errors import report
from .job_numbers import resolve_jobs
from .output import say

PARTS = [
    login,
    run,
    shell,
    jobs,
    logs,
    code,
    control,
    pipelines,
    job_files,
    secrets,
    budgets,
    bookings,
    managing,
    money,
    nodes,
    printing,
    collect,
    server,
]
EPILOG = """\
Begin with `gpuportal login URL`. Scripts can set GPUPORTAL_URL and GPUPORTAL_TOKEN instead.

exit codes:
  0 done, 1 refused, 2 a wrong command line, 3 no answer from the portal, 4 not signed in.
  A command that follows or waits for a job exits with its code, or 125 if it ended badly without one."""


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments and arguments[0] in server.COMMANDS:
        return server.hand_to_django(arguments)
    parser = build_parser()
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        argcomplete.autocomplete(parser, always_complete_options=False)
    options = parser.parse_args(arguments or ["--help"])
    try:
        resolve_jobs(options)
        exit_code = options.run(options) or 0
        sys.stdout.flush()
    except PortalError as failure:
        return report(failure, as_json=getattr(options, "json", False))
    except KeyboardInterrupt:
        say("")
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Whoever reads has had enough, as `head` has. Python must not try to write the rest on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return exit_code


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="gpuportal",
        description="Share a lab's GPUs by budget.",
        epilog=EPILOG,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"gpuportal {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for part in PARTS:
        part.add_to(subparsers)
    return parser
