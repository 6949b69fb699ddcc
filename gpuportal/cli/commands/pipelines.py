"""`gpuportal wait`, `retry`, `stop-waiting`, `sweep` and `pipeline`"""

import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from gpuportal.cli.connecting import connect
from gpuportal.cli.errors import Failure, WrongCommandLine
from gpuportal.cli.following import ENDED_BADLY, report_end
from gpuportal.cli.job_numbers import resolve_parents
from gpuportal.cli.options import add_command, number
from gpuportal.cli.output import print_json, print_table, roughly, say, show
from gpuportal.cli.subjects import add_subjects, batch_in, subjects_in
from gpuportal.client import Job, Pipeline, Portal, Stuck, Sweep, TimedOut
from gpuportal.client.batches import describe_counts
from gpuportal.client.connection import Json
from gpuportal.core.lib.amounts import format_hours
from gpuportal.core.lib.durations import parse_duration
from gpuportal.core.lib.plurals import counted

from .control import for_each
from .jobs import code_mark

TIMED_OUT = 124  # as timeout(1) has it
MOST_LISTED = 50


def add_to(subparsers: Any) -> None:
    example = "  gpuportal wait 12 sweep:3 && echo both finished\n  gpuportal wait --pipeline 2 --timeout 6h"
    parser = add_command(subparsers, "wait", wait, example=example)
    add_subjects(parser, "sweep", "pipeline", only_reads=True)
    parser.add_argument("--timeout", type=_seconds, metavar="DURATION", help="then exit with 124")
    parser = add_command(subparsers, "retry", retry, example="  gpuportal retry --sweep 3")
    add_subjects(parser, "sweep", "pipeline")
    parser.add_argument("--cancelled", action="store_true", help="a sweep's or pipeline's cancelled jobs too")
    parser.add_argument("--snapshot", action="store_true", help="take its snapshot anew, with your fix")
    parser = add_command(subparsers, "stop-waiting", stop_waiting)
    add_subjects(parser, "sweep")
    parser.add_argument("--parent", metavar="JOB", help="only for this one, such as 12 or sweep:3")
    parser = add_command(subparsers, "sweep", sweep, example="  gpuportal sweep 3 --max-running 8")
    _add_number(parser, "sweep")
    parser.add_argument("--max-running", type=number, metavar="N", help="change its limit; 0 for none")
    _add_number(add_command(subparsers, "pipeline", pipeline), "pipeline")


def wait(options: Namespace) -> int:
    """Block until jobs, a sweep or a pipeline have ended, and exit with the job's own code.

    Of several, the first that did not finish gives the code. A preemption is no ending.
    It exits with 125 if they are stuck behind a parent that did not finish.
    """
    portal = connect()
    subjects = [
        _latest_try(portal.get_job(each)) if isinstance(each, int) else each.find(portal)
        for each in subjects_in(options)
    ]
    deadline = None if options.timeout is None else time.monotonic() + options.timeout
    try:
        codes = [_wait_for(each, deadline) for each in subjects]
    except TimedOut:
        say(f"[Not ended after {roughly(options.timeout)}. The jobs carry on.]")
        codes = [TIMED_OUT]
    if options.json:
        print_json([each.raw for each in subjects])
    return next(filter(None, codes), 0)


def retry(options: Namespace) -> int:
    """Submit again what did not finish. What waits for it goes on once it does.

    For a sweep or a pipeline, that is its failed jobs. Each starts with an empty checkpoint folder.
    It runs the code as it is now, unless it had a snapshot and you do not give --snapshot.
    """
    portal = connect()
    if not (named := batch_in(options)):
        return for_each(
            options.job,
            lambda pk: _retry_job(portal.get_job(pk), snapshot=options.snapshot).raw,
            lambda job: f"Submitted job {job['first_try']} again, as job {job['id']}.",
            as_json=options.json,
        )
    batch = named.find(portal)
    ids = batch.retry(cancelled=options.cancelled, snapshot=options.snapshot)
    if options.json:
        print_json({"jobs": ids})
    else:
        show(f"Submitted {counted(len(ids), 'job')} again." if ids else "No job is left to submit again.")
    if cancelled := batch.statuses.get("cancelled"):
        say(f"--cancelled takes its {counted(cancelled, 'cancelled job')} too.")
    return 0


def stop_waiting(options: Namespace) -> int:
    """Let jobs or a sweep go ahead without their parents."""
    portal = connect()
    batch = batch_in(options)
    parent = ",".join(resolve_parents([options.parent])) if options.parent else None
    find, kind = (portal.get_sweep, "Sweep") if batch else (portal.get_job, "Job")
    return for_each(
        [batch.id] if batch else options.job,
        lambda pk: find(pk).stop_waiting(parent).raw,
        lambda child: f"{kind} {child['id']} no longer waits for {options.parent or 'other jobs'}.",
        as_json=options.json,
    )


def sweep(options: Namespace) -> None:
    """Show a sweep's progress and results, or change its limit. With no number, list your sweeps."""
    portal = connect()
    if options.number is None:
        if options.max_running is not None:
            raise WrongCommandLine("Give the sweep's number too, as in: gpuportal sweep 3 --max-running 8")
        _list_own(portal, "sweep", as_json=options.json)
        return
    found = portal.get_sweep(options.number)
    if options.max_running is not None:
        found.limit(options.max_running or None)
    results = portal.get(f"sweeps/{found.id}/results/")
    if options.json:
        print_json(found.raw | results)
        return
    _introduce(found)
    if found.max_running:
        show(f"At most {found.max_running:,} may run at a time.")
    if options.max_running is None:
        _show_results(results)


def pipeline(options: Namespace) -> None:
    """Show how each step of a pipeline stands. With no number, list your pipelines."""
    portal = connect()
    if options.number is None:
        _list_own(portal, "pipeline", as_json=options.json)
    elif options.json:
        print_json(portal.get_pipeline(options.number).raw)
    else:
        _introduce(found := portal.get_pipeline(options.number))
        show_steps(found)


def show_steps(pipeline: Pipeline) -> None:
    names = {(step.job, step.sweep): step.name for step in pipeline.steps}
    rows = [
        [
            step.name,
            _written(step.job, step.sweep),
            describe_counts(step.statuses) if step.sweep else step.status,
            ", ".join(
                names.get((each.job, each.sweep)) or _written(each.job, each.sweep) for each in step.parents
            ),
        ]
        for step in pipeline.steps
    ]
    print_table(["STEP", "JOB", "STATUS", "AFTER"], rows)


def _add_number(parser: ArgumentParser, kind: str) -> None:
    parser.add_argument(
        "number", type=lambda text: number(text.removeprefix(f"{kind}:")), nargs="?", metavar="N"
    )


def _seconds(text: str) -> int:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _latest_try(job: Job) -> Job:
    if (latest := job.latest_try()) != job:
        say(f"[Job {job.id} was submitted again, as job {latest.id}.]")
    return latest


def _wait_for(subject: Job | Sweep | Pipeline, deadline: float | None) -> int:
    timeout = None if deadline is None else max(0, deadline - time.monotonic())
    try:
        if isinstance(subject, Job):
            return report_end(subject.wait(timeout, check=False))
        failed = [job for job in subject.wait(timeout, check=False) if not job.succeeded]
    except Stuck as stuck:
        parent = f"--sweep {stuck.parent.sweep}" if stuck.parent.sweep else str(stuck.parent.job)
        parent += " --cancelled" if stuck.parent.sweep and stuck.parent.status == "cancelled" else ""
        say(f"[{stuck} `gpuportal retry {parent}` does that.]")
        return ENDED_BADLY
    say(f"[{type(subject).__name__} {subject.id} has ended: {describe_counts(subject.statuses)}.]")
    return report_end(failed[0]) if failed else 0


def _retry_job(job: Job, *, snapshot: bool) -> Job:
    """Typed twice, it must not make a second copy."""
    latest = _latest_try(job)
    if latest.succeeded or not latest.has_ended:
        raise Failure(f"{latest.summary} Only a job that ended without finishing is submitted again.")
    return latest.resubmit(snapshot=snapshot)


def _written(job: int | None, sweep: int | None) -> str:
    return f"sweep:{sweep}" if sweep else str(job)


def _introduce(batch: Sweep | Pipeline) -> None:
    name = f" ({batch.name})" if batch.name else ""
    show(f"{type(batch).__name__} {batch.id}{name}: {describe_counts(batch.statuses)}. {batch.url}")


def _list_own(portal: Portal, kind: str, *, as_json: bool) -> None:
    page = portal.get(f"{kind}s/", owner=portal.username, limit=MOST_LISTED)
    if as_json:
        print_json(page["results"])
    elif page["results"]:
        rows = [[each["id"], each["name"], describe_counts(each["statuses"])] for each in page["results"]]
        print_table([kind.upper(), "NAME", "JOBS"], rows, numbers=[kind.upper()])
    else:
        say(f"You have submitted no {kind}.")
    if page["next"]:
        say(f"These are the newest {MOST_LISTED}. {portal.url}/{kind}s/?mine=1 has all.")


def _show_results(results: Json) -> None:
    jobs = results["jobs"]
    reported = sorted({name for job in jobs for name in job["results"]})
    for name, groups in results["by_value"].items():
        show(f"\nBy {name}, with the means of the finished:")
        rows = [
            [
                *(group["value"], describe_counts(group["statuses"])),
                format_hours(group["charged_gpu_seconds"]),
                *(_figure({k: v["mean"] for k, v in group["results"].items()}, each) for each in reported),
            ]
            for group in groups
        ]
        print_table([name, "JOBS", "GPU-HOURS", *reported], rows, numbers=["GPU-HOURS", *reported])
    values = list(dict.fromkeys(name for job in jobs[:MOST_LISTED] for name in job["values"]))
    rows = [
        [
            *(job["id"], *map(job["values"].get, values), job["status"] + code_mark(job), job["exit_code"]),
            *(_figure(job["results"], each) for each in reported),
        ]
        for job in jobs[:MOST_LISTED]
    ]
    show("")
    print_table(["JOB", *values, "STATUS", "EXIT", *reported], rows, numbers=["JOB", "EXIT", *reported])
    if changed := sum(job["code_changed"] for job in jobs):
        say(
            f"{changed:,} of its {counted(len(jobs), 'job')} ran changed code. `gpuportal why JOB` says what."
        )
    if len(jobs) > MOST_LISTED:
        say(f"These are the first {MOST_LISTED} of {len(jobs):,}. --json has all, and so has its page.")


def _figure(numbers: Json, name: str) -> str:
    if name not in numbers:
        return ""
    return "NaN" if numbers[name] is None else f"{numbers[name]:.5g}"
