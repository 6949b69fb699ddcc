"""`gpuportal logs`"""

from argparse import Namespace
from typing import Any

from gpuportal.cli.client import Portal
from gpuportal.cli.errors import Failure
from gpuportal.cli.following import LogReader, follow
from gpuportal.cli.options import add_command, add_job, number


def add_to(subparsers: Any) -> None:
    parser = add_command(subparsers, "logs", logs, json=False)
    add_job(parser, only_reads=True)
    parser.add_argument(
        "-f", "--follow", action="store_true", help="go on until it ends, and exit with its code"
    )
    parser.add_argument("--run", dest="run_number", type=number, metavar="N", help="by default, the latest")
    parser.add_argument("--rank", type=number, default=0, metavar="N", help="which of its nodes, from 0")


def logs(options: Namespace) -> int:
    """Print a job's log."""
    portal = Portal()
    runs = portal.get(f"jobs/{options.job}/")["run_count"]
    run = options.run_number or runs or 1
    if options.follow:
        return follow(portal, options.job, run=run, rank=options.rank)
    if not runs:
        raise Failure(f"Job {options.job} has not run. `gpuportal why {options.job}` says why.")
    if run > runs:
        raise Failure(f"Job {options.job} has had runs 1 to {runs}.")
    LogReader(portal, options.job, run, options.rank).print_what_is_new()
    return 0
