"""`gpuportal shell`

The shell is an ordinary job, so it is charged, preempted and cleaned up like any other. That job runs
host.py, which connects back to this process and lends it a terminal.
"""

import os
import shlex
import sys
import time
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuportal.cli.connecting import connect
from gpuportal.cli.errors import Failure
from gpuportal.cli.following import Remarks, print_log, report_end
from gpuportal.cli.options import add_command
from gpuportal.cli.submitting import job_terms
from gpuportal.client import Job, Portal, Unreachable
from gpuportal.client.connection import Json
from gpuportal.client.terms import pool_to_use
from gpuportal.job_spec import BY_NAME

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

    from .doorway import Doorway

EXAMPLES = """\
  gpuportal shell --gpus 1 --slice 15m
  gpuportal shell --slice 2h -- jupyter lab --no-browser"""


def add_to(subparsers: Any) -> None:
    job_terms.add_shared_flags(add_command(subparsers, "shell", shell, json=False, example=EXAMPLES))


def shell(options: Namespace) -> int:
    """Open a shell on granted GPUs of this machine.

    The window's title and bash's prompt count down its slice, and you are warned before it is preempted.
    Leaving the shell, or losing the terminal, gives the GPUs back.
    """
    from .doorway import Doorway
    from .session import Session

    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Failure("A shell needs a terminal. In a script, use `gpuportal run --follow`.")
    portal, doorway = connect(), Doorway()
    job = portal.submit(**_terms(options, portal, doorway))
    exit_code = None
    try:
        if connection := _await_host(job, doorway):
            exit_code = Session(connection, portal, job.id).run()
    except KeyboardInterrupt:
        job.cancel()
        raise
    return _await_end(job) if exit_code is None else exit_code


def _terms(options: Namespace, portal: Portal, doorway: "Doorway") -> Json:
    terms = job_terms.options_of(options, {"name": "shell"})
    terms["pool"] = pool_to_use(portal, terms.get("pool"), terms.get("project"))
    clusters = portal.each("clusters/", pool=terms["pool"])
    if (
        cluster := next((each for each in clusters if each["governed"] and each["on_portal_host"]), None)
    ) is None:
        raise Failure(
            f"A shell needs the GPUs of the portal's own machine, and {terms['pool']} has none. "
            "On Slurm, use `srun --pty bash`. A running job's page has the command that attaches to it."
        )
    # A shell has no end of its own, so it is uninterrupted only to a time limit that its owner names.
    if not {"slice", "time_limit"} & terms.keys():
        terms["slice"] = portal.get(f"pools/{terms['pool']}/")["usual_slice"]
    host = [
        sys.executable,
        "-I",
        str(Path(__file__).with_name("host.py")),
        *filter(None, [terms.get("command")]),
    ]
    terminal = {"TERM": os.environ.get("TERM", "dumb"), "SHELL": os.environ.get("SHELL", "/bin/sh")}
    return terms | {
        "cluster": cluster["name"],
        "gpus_per_node": terms.get("gpus", BY_NAME["gpus"].default),
        "command": f"exec {shlex.join(host)}",
        "environment": terminal | terms["environment"] | doorway.variables,
        "notice_signal": "none",
        "resumable": False,
        "record_code": False,  # it is there to be edited
    }


def _await_host(job: Job, doorway: "Doorway") -> "Connection | None":
    """None if the job ended without connecting, and then its log says why."""
    remarks = Remarks()
    while not (connection := doorway.wait(0.5)):
        with suppress(Unreachable):
            remarks.on_waiting(job.refresh())
            if job.has_ended:
                if job.run_count:
                    print_log(job.read_log(job.run_count))
                return None
    return connection


def _await_end(job: Job) -> int:
    while not job.refresh().has_ended:
        if job.state != "running":
            # Its run was lost, and nobody is left here for the next one to connect to.
            job.cancel()
        time.sleep(0.5)
    return report_end(job)
