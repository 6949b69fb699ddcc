"""A shell on the portal's own machine, where there is no engine to lead into a job.

Its job runs host.py, which connects back to this process and lends it a terminal.
"""

import os
import shlex
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from gpuportal.cli.following import Remarks, print_log, report_end
from gpuportal.client import Job, Portal, Unreachable
from gpuportal.client.connection import Json
from gpuportal.job_spec import BY_NAME

from .doorway import Doorway
from .relay import Relay


def open_local_shell(portal: Portal, terms: Json, *, first_pool: str) -> int:
    doorway = Doorway()
    job = portal.submit(**_terms(terms, portal, doorway, first_pool))
    exit_code = None
    try:
        if connection := _await_host(job, doorway):
            exit_code = Relay(connection, job).run()
    except KeyboardInterrupt:
        job.cancel()
        raise
    return _await_end(job) if exit_code is None else exit_code


def _terms(terms: Json, portal: Portal, doorway: Doorway, first_pool: str) -> Json:
    # A shell has no end of its own, so it is uninterrupted only to a time limit that its owner names.
    if not {"slice", "time_limit"} & terms.keys():
        terms["slice"] = portal.get(f"pools/{first_pool}/")["usual_slice"]
    host = [
        sys.executable,
        "-I",
        str(Path(__file__).with_name("host.py")),
        *filter(None, [terms.get("command")]),
    ]
    terminal = {"TERM": os.environ.get("TERM", "dumb"), "SHELL": os.environ.get("SHELL", "/bin/sh")}
    return terms | {
        "gpus_per_node": terms.get("gpus", BY_NAME["gpus"].default),
        "command": f"exec {shlex.join(host)}",
        "environment": terminal | terms["environment"] | doorway.variables,
        "notice_signal": "none",
        "resumable": False,
    }


def _await_host(job: Job, doorway: Doorway) -> Connection | None:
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
