"""`gpuportal shell`

A shell is an ordinary job, so it is charged, preempted and cleaned up like any other. On an engine, and for
Jupyter anywhere, that job is a session. local.py has the shell on the portal's own machine.
"""

import shutil
import sys
from argparse import Namespace
from typing import Any

from gpuportal.cli.connecting import connect
from gpuportal.cli.errors import Failure
from gpuportal.cli.following import report_end
from gpuportal.cli.job_numbers import job_number
from gpuportal.cli.options import add_command
from gpuportal.cli.output import say
from gpuportal.cli.submitting import job_terms
from gpuportal.client import Job, Portal, WayIn
from gpuportal.client.connection import Json
from gpuportal.client.terms import pool_to_use
from gpuportal.job_spec import Session

EXAMPLES = """\
  gpuportal shell --gpus 1 --slice 15m
  gpuportal shell --jupyter --slice 2h
  gpuportal shell --image pytorch/pytorch
  gpuportal shell --attach 12"""


def add_to(subparsers: Any) -> None:
    parser = add_command(subparsers, "shell", shell, json=False, example=EXAMPLES)
    add = parser.add_argument
    add("--jupyter", action="store_true", help="start Jupyter, by COMMAND if given, and print its link")
    add("--attach", dest="job", type=job_number, metavar="JOB", help="get back into a session of yours")
    parser.set_defaults(only_reads=False)
    job_terms.add_shared_flags(parser)


def shell(options: Namespace) -> int:
    """Open a shell or Jupyter on granted GPUs.

    You are warned before its slice ends, and before it is preempted. Leaving the shell gives the GPUs back.
    """
    from .entering import await_way_in
    from .local import open_local_shell

    if not (options.jupyter or (sys.stdin.isatty() and sys.stdout.isatty())):
        raise Failure("A shell needs a terminal. In a script, use `gpuportal run --follow`.")
    portal = connect()
    if options.job is not None:
        job = portal.get_job(options.job)
        job.way_in()  # which refuses another's job, and one that is no session
        return _go_in(job, await_way_in(job), options)

    terms = job_terms.options_of(options, {"name": "jupyter" if options.jupyter else "shell"})
    terms["pool"] = pool_to_use(portal, terms.get("pool"), terms.get("project"))
    terms["record_code"] = False  # it is there to be edited
    clusters = _clusters_for(portal, terms)
    if (local := [each for each in clusters if each["on_portal_host"]]) and not options.jupyter:
        return open_local_shell(portal, terms | _kept_to(local, clusters), first_pool=local[0]["pool"])
    cluster = next(iter(local or clusters), {})
    job = portal.submit(**_session_terms(terms, cluster, jupyter=options.jupyter))
    try:
        way = await_way_in(job)
    except KeyboardInterrupt:
        job.cancel()
        say(f"\n[Job {job.id} is cancelled.]")
        raise
    return _go_in(job, way, options)


def _clusters_for(portal: Portal, terms: Json) -> list[Json]:
    """In the order of their pools. If none suits, it is for the portal to say why."""
    suited = [
        cluster
        for cluster in portal.each("clusters/")
        if cluster["governed"]
        and cluster["runs_images"] == bool(terms.get("image"))
        and terms.get("cluster") in (None, cluster["name"])
    ]
    names = dict.fromkeys(name.strip().casefold() for name in terms["pool"].split(","))
    return [cluster for name in names for cluster in suited if cluster["pool"].casefold() == name]


def _kept_to(local: list[Json], clusters: list[Json]) -> Json:
    """The terms that keep a job on the portal's machine, where alone the relay reaches it."""
    if len({each["pool"] for each in clusters}) == 1:
        return {"cluster": local[0]["name"]}
    if other := next((each for each in clusters if each not in local), None):
        raise Failure(
            f"A shell cannot choose between the portal's own machine and {other['name']}. "
            "Name one pool, or give --jupyter."
        )
    return {}


def _session_terms(terms: Json, cluster: Json, *, jupyter: bool) -> Json:
    terms = terms | {"session": (Session.JUPYTER if jupyter else Session.SHELL).value}
    if (tool := cluster.get("shell_tool")) and not cluster["runs_images"] and not shutil.which(tool):
        say(f"[This machine lacks {tool}, so its folder and variables are not carried to the cluster.]")
        return {"working_directory": "~"} | terms | {"clean_env": True}
    return terms


def _go_in(job: Job, way: WayIn | None, options: Namespace) -> int:
    from .entering import enter
    from .jupyter import follow_jupyter

    if way is None:
        return report_end(job)
    if options.jupyter and not way.link:
        raise Failure(f"Job {job.id} has no Jupyter. Leave --jupyter out for its shell.")
    if options.jupyter or not way.shell_command:
        return follow_jupyter(job, way, may_cancel=options.job is None)
    return enter(job, way)
