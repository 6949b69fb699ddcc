"""`gpuportal diff`"""

import sys
from argparse import Namespace
from typing import Any

from gpuportal.cli.connecting import connect
from gpuportal.cli.options import add_command, add_job
from gpuportal.cli.output import print_json, say, show


def add_to(subparsers: Any) -> None:
    example = "  git checkout COMMIT && gpuportal diff 12 | git apply"
    add_job(add_command(subparsers, "diff", diff, example=example), only_reads=True)


def diff(options: Namespace) -> None:
    """Print the changes that were not committed when you submitted a job."""
    job = connect().get_job(options.job)
    patch, code = job.diff(), job.code()
    assert code  # or there would be no diff
    if options.json:
        print_json(code.raw | {"diff": patch})
        return
    say(code.sentence)
    if sys.stdout.isatty():
        show(patch)
    else:
        sys.stdout.buffer.write(patch.encode())  # as it is, or it would not apply
    if code.diff_is_cut:
        say("This is only the start of the diff, which was too large to keep.")
