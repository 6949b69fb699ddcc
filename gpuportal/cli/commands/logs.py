"""`gpuportal logs`"""

from argparse import Namespace
from typing import Any

from gpuportal.cli.connecting import connect
from gpuportal.cli.errors import Failure
from gpuportal.cli.following import follow, print_log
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
    job = connect().get_job(options.job)
    run = options.run_number or job.run_count or 1
    if options.follow:
        return follow(job, run=run, rank=options.rank)
    if not job.run_count:
        raise Failure(f"Job {job.id} has not run. `gpuportal why {job.id}` says why.")
    print_log(job.read_log(run, rank=options.rank))
    return 0
