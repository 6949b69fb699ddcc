"""`gpuportal jobs` and `why`"""

import time
from argparse import Namespace
from itertools import islice
from typing import Any

from gpuportal.cli.connecting import connect
from gpuportal.cli.options import (
    add_command,
    add_job,
    add_pool,
    add_project,
    check_names,
    number,
)
from gpuportal.cli.output import cost_in, moment, print_json, print_table, roughly, say, seconds_until, show
from gpuportal.cli.outside_jobs import OutsideJobs
from gpuportal.client import Forbidden, Portal, PortalError
from gpuportal.client.connection import LARGEST_PAGE, Json
from gpuportal.client.jobs import OPEN_STATES
from gpuportal.client.terms import project_to_use
from gpuportal.core.lib.amounts import format_gpu_hours, format_gpus, format_hours
from gpuportal.core.lib.plurals import counted
from gpuportal.core.lib.start_range import describe_range

ALTERNATIVES_PATIENCE_S = 5


def add_to(subparsers: Any) -> None:
    parser = add_command(subparsers, "jobs", jobs)
    parser.add_argument("-a", "--all", action="store_true", help="those that have ended too")
    whose = parser.add_mutually_exclusive_group()
    whose.add_argument("--everyone", action="store_true", help="not only your own")
    whose.add_argument("-u", "--user", help="this person's")
    add_project(parser, "all of this project's")
    add_pool(parser, "only those in this pool")
    parser.add_argument("--sweep", type=number, metavar="N", help="all of this sweep's")
    parser.add_argument("--pipeline", type=number, metavar="N", help="all of this pipeline's")
    parser.add_argument(
        "--limit", type=number, default=100, metavar="N", help="100 by default; 0 for no limit"
    )
    parser = add_command(subparsers, "why", why)
    add_job(parser, only_reads=True)
    parser.set_defaults(explains_outside_jobs=True)


def jobs(options: Namespace) -> None:
    """List your jobs that wait or run, newest first."""
    portal, limit = connect(), options.limit or None
    is_anyones = options.everyone or options.project or options.sweep or options.pipeline
    project = options.project and project_to_use(portal, options.project)
    rows = portal.each(
        "jobs/",
        owner=options.user or (None if is_anyones else portal.username),
        state=None if options.all or options.sweep or options.pipeline else OPEN_STATES,
        project_path=project,
        pool=options.pool,
        sweep=options.sweep,
        pipeline=options.pipeline,
        limit=min(limit + 1, LARGEST_PAGE) if limit else LARGEST_PAGE,
    )
    listed = list(islice(rows, limit))
    if not listed:
        check_names(portal, pool=options.pool, project=project, user=options.user)
    if options.json:
        print_json(listed)
    elif listed:
        header = ["JOB", "NAME", "OWNER", "PROJECT", "POOL", "GPUS", "STATE", "STATUS"]
        fields = ["id", "name", "owner", "project_path", "pool", "gpus"]
        if any(job["engine_id"] for job in listed):
            header.insert(1, "SLURM")
            fields.insert(1, "engine_id")
        table = [
            [*(job[field] for field in fields), _state(job), _status(job) + code_mark(job)]
            for job in map(_with_all_pools, listed)
        ]
        print_table(header, table, numbers=["JOB", "GPUS"])
    else:
        say("There are none." if options.all else "None waits or runs. --all lists those that have ended.")
        if not (is_anyones or options.user):
            say("Only your own were looked for. --everyone lists those of others too.")
    if next(rows, None):
        say(f"These are the newest {limit:,}. --limit 0 lists all.")


def _with_all_pools(job: Json) -> Json:
    return job | {"pool": ",".join(job["pools"])} if job["wait"] else job


def why(options: Namespace) -> None:
    """Say why a job waits, started or stopped, and what would start it sooner."""
    if isinstance(options.job, OutsideJobs):
        _explain_outside_jobs(options.job, as_json=options.json)
    else:
        _explain_job(options)


def _explain_outside_jobs(outside: OutsideJobs, *, as_json: bool) -> None:
    if as_json:
        print_json({"outside_jobs": outside.rows})
        return
    for line in str(outside).splitlines():
        show(line)


def _explain_job(options: Namespace) -> None:
    portal, route = connect(), f"jobs/{options.job}/"
    job, runs = portal.get(route), portal.get(f"{route}runs/", limit=5)["results"]
    alternatives = _alternatives(portal, route) if job["state"] == "waiting" else []
    code = _code(portal, route)
    if options.json:
        print_json({"job": job, "code": code, "runs": runs, "alternatives": alternatives})
        return
    _introduce(job, portal.username)
    if code:
        show(code["sentence"])
    if wait := job["wait"]:
        _show_wait(job, wait)
        for alternative in (each for each in alternatives if each["outlook"]):
            show(f"  {alternative['change']}: {describe_outlook(alternative['outlook'])}")
    elif job["note"]:
        show(job["note"])
    if job["run_count"] > len(runs):
        show(f"These are the last {len(runs)} of its {job['run_count']:,} runs.")
    for run in reversed(runs):
        if job["is_starting"] and run["ended_at"] is None:
            _show_start(run)
        else:
            _show_run(run, with_pool=len(job["pools"]) > 1)
    _show_total(portal, job)


def _show_total(portal: Portal, job: Json) -> None:
    if job["run_count"] > 1 and (charge := portal.get(f"jobs/{job['id']}/charge/"))["gpu_seconds"]:
        show(f"\nIn all, it has been charged {format_gpu_hours(charge['gpu_seconds'])}{cost_in(charge)}.")


def _show_wait(job: Json, wait: Json) -> None:
    for each in wait["by_pool"] or [wait]:
        show(f"In {each['pool']}: {each['sentence']}" if each["pool"] else describe_wait(job))
        if each["place"]:
            indent, when = "  " if each["pool"] else "", describe_outlook(each["outlook"])
            show(f"{indent}It is number {each['place']:,} in line, and should start {when}.")


def _introduce(job: Json, username: str) -> None:
    name = f" ({job['name']})" if job["name"] else ""
    show(f"Job {job['id']}{name}, {size_of(job)} for {job['project_path']}: {_state(job)}.")
    if job["engine_id"]:
        show(f"{job['id']} is its number in the portal. In Slurm it is job {job['engine_id']}.")
    if job["owner"] != username:
        show(f"It is {job['owner']}'s.")


def size_of(job: Json) -> str:
    return format_gpus(job["gpus"]) if job["gpus"] else counted(job["cpus"], "CPU")


def describe_wait(job: Json) -> str:
    wait, pk = job["wait"], job["id"]
    if wait["waits_for"] and wait["waits_for"]["kind"] == "answer":
        return f"{wait['sentence']} If it did, `gpuportal finish {pk}`. If not, `gpuportal release {pk}`."
    return str(wait["sentence"])


def describe_outlook(outlook: Json | None) -> str:
    """Completes "It should start …"."""
    if outlook is None:
        return "at a time that is not worked out yet"
    if outlook["no_date_because"]:
        return f"at no known time, because {outlook['no_date_because']}"
    if outlook["starts_at"] is None:
        return describe_range(seconds_until(outlook["looked_until"]), None, at_once="later")
    latest_s = seconds_until(outlook["latest_at"]) if outlook["latest_at"] else None
    return describe_range(seconds_until(outlook["starts_at"]), latest_s, at_once="at once")


def _state(job: Json) -> str:
    return "starting" if job["is_starting"] else str(job["state"])


def _status(job: Json) -> str:
    if (wait := job["wait"]) and wait["place"]:
        return (
            f"number {wait['place']:,} in line"
            + (f" for {wait['pool']}" if wait["pool"] else "")
            + (f", starts {describe_outlook(wait['outlook'])}" if wait["outlook"] else "")
        )
    if wait:
        return wait["sentence"]
    if job["state"] == "running":
        return f"run {job['run_count']}"
    exit_code = "" if job["exit_code"] is None else f", exit code {job['exit_code']}"
    return f"at {moment(job['ended_at'])}{exit_code}"


def code_mark(job: Json) -> str:
    return ", with changed code" if job.get("code_changed") else ""


def _code(portal: Portal, route: str) -> Json | None:
    try:
        return portal.get(f"{route}program/").get("code_version")
    except Forbidden:
        return None


def _alternatives(portal: Portal, route: str) -> list[Json]:
    """None for someone else's job, or one that has just started."""
    deadline = time.monotonic() + ALTERNATIVES_PATIENCE_S
    try:
        while True:
            alternatives = portal.get(f"{route}alternatives/")
            if all(each["outlook"] for each in alternatives) or time.monotonic() > deadline:
                return alternatives
            time.sleep(0.3)
    except PortalError:
        return []


def _show_start(run: Json) -> None:
    if run["awaited"]:
        show(run["awaited"])


def _show_run(run: Json, *, with_pool: bool) -> None:
    cost = f"{format_gpu_hours(run['charged_gpu_seconds'])}{cost_in(run)} charged"
    cost += f" in {run['pool']}" if with_pool else ""
    if refunded := run["refunded_gpu_seconds"]:
        cost += f", {format_hours(refunded)} refunded"
    if booked := run["booked_gpu_seconds"]:
        cost += f", {format_hours(booked)} paid by a booking"
    word = "protection" if run["uninterrupted"] or run["booking"] else "slice"
    within = f"booking {run['booking']}" if run["booking"] else word
    phase = {"in_slice": f"in {within}", "past_slice": f"past {word}"}.get(
        run["phase"], run["phase"].replace("_", " ")
    )
    show(f"\nRun {run['number']} on {', '.join(run['nodes'])}: {phase}, {cost}.")
    show(f"  Started at {moment(run['started_at'])}. {run['why_started']}")
    if code := run.get("code"):
        show(f"  {code['sentence']}")
    if run["ended_at"]:
        show(f"  Ended at {moment(run['ended_at'])}. {run['why_stopped']}".rstrip())
        return
    if run["kill_at"]:
        show(f"  It is killed at {moment(run['kill_at'])}. {run['why_stopped']}")
    elif run["phase"] == "in_slice":
        show(f"  Its {word} ends in {roughly(seconds_until(run['slice_ends_at']))}.")
    unreported = "Its checkpoint folder has changed" if run["folder_changed"] else "It has reported no save"
    saved = f"Last saved at {moment(run['saved_at'])}" if run["saved_at"] else unreported
    at_risk = "" if run["cpus"] else f", so {format_hours(run['at_risk_gpu_seconds'])} GPU-hours are at risk"
    show(f"  {saved}{at_risk}.")
