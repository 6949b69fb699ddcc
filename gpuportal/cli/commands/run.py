"""`gpuportal run`"""

import re
from argparse import Namespace
from pathlib import Path
from typing import Any, cast

from gpuportal.cli.connecting import connect
from gpuportal.cli.errors import WrongCommandLine
from gpuportal.cli.following import follow
from gpuportal.cli.options import add_command
from gpuportal.cli.output import cost_in, print_json, print_table, say, show
from gpuportal.cli.submitting import job_terms
from gpuportal.cli.submitting.job_file import read_job_file
from gpuportal.cli.submitting.pipeline_file import steps_of
from gpuportal.cli.submitting.sweeps import values_of
from gpuportal.client import Pipeline, Portal, Sweep
from gpuportal.client.connection import Json, given
from gpuportal.client.pipelines import PARENT_KEYS, body_of
from gpuportal.client.terms import project_to_use
from gpuportal.client.variations import variations_of
from gpuportal.core.lib.amounts import format_gpu_hours, format_hours
from gpuportal.core.lib.plurals import counted

from .jobs import describe_outlook, size_of
from .pipelines import show_steps

EXAMPLES = """\
  gpuportal run --time-limit 6h -- python evaluate.py
  gpuportal run --project vision/depth --gpus 8 --slice 2h -- python train.py
  gpuportal run --gpus 0 --cpus 8 --memory-gb 32 -- python prepare.py
  gpuportal run --file job.yaml --dry-run
  gpuportal run --sweep LR=1e-3,3e-4 --sweep SEED=1..500 -- python train.py --lr {LR} --seed {SEED}
  gpuportal run --after 12 --after-any sweep:3 -- python evaluate.py"""


def add_to(subparsers: Any) -> None:
    parser = add_command(subparsers, "run", run, example=EXAMPLES)
    parser.add_argument(
        "--file",
        type=Path,
        metavar="YAML",
        help="read the job or the pipeline from a file; flags win over it",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "-n", "--dry-run", action="store_true", help="print its cost, and its start with and without a slice"
    )
    mode.add_argument(
        "-f", "--follow", action="store_true", help="stream its log, and exit with its exit code"
    )
    parser.add_argument(
        "--sweep",
        action="append",
        default=[],
        metavar="NAME=VALUES",
        help="a job for each of a,b,c or of 1..9; repeat it for all combinations",
    )
    parser.add_argument("--max-running", type=int, metavar="N", help="of a sweep's jobs at a time")
    job_terms.add_shared_flags(parser)
    job_terms.add_run_flags(parser)


def run(options: Namespace) -> int:
    """Submit a job, a sweep of them, or a pipeline from a file.

    It runs in the present directory with this shell's variables, so an active conda or venv just works.
    Without --slice it is uninterrupted: nothing preempts it before its time limit.
    """
    from_file = read_job_file(options.file) if options.file else {}
    _refuse_file_as_command(options.command)
    if "steps" in from_file:
        _run_pipeline(options, from_file)
        return 0
    axes, limit = from_file.pop("sweep", {}) | _axes(options.sweep), from_file.pop("max_running", None)
    limit = limit if options.max_running is None else options.max_running
    if limit is not None and not axes:
        raise WrongCommandLine("--max-running limits a sweep, so give --sweep too.")
    if options.follow and (axes or options.json):
        raise WrongCommandLine("--follow streams one job's log, so it cannot go with a sweep or --json.")
    portal = connect()
    terms = job_terms.options_of(options, from_file)
    if "command" not in terms and (axes or not (options.dry_run or "built_in" in terms)):
        raise WrongCommandLine("Give the command after --, as in: gpuportal run -- python train.py")

    if options.dry_run:
        variations = variations_of(values_of(axes), terms) if axes else [{}]
        first = dict(variations[0])
        first["environment"] = terms["environment"] | first.pop("values", {})
        _quote(portal, terms | first, jobs=len(variations), as_json=options.json)
        return 0
    if axes:
        _announce(portal.sweep(values=values_of(axes), max_running=limit, **terms), as_json=options.json)
        return 0
    job = portal.submit(**terms)
    if options.json:
        print_json(job.raw)
    else:
        (say if options.follow else show)(f"Submitted job {job.id}: {job.url}")
    return follow(job, run=1) if options.follow else 0


def _run_pipeline(options: Namespace, from_file: Json) -> None:
    if options.follow:
        raise WrongCommandLine("--follow streams one job's log. For a pipeline, use `gpuportal wait`.")
    if options.sweep or options.command:
        raise WrongCommandLine("A pipeline's commands and sweeps are in its file, each under its step.")
    portal, flags = connect(), job_terms.options_of(options, {}) | given({"max_running": options.max_running})
    name, steps = (from_file | flags).get("name", ""), cast(Any, steps_of(from_file, flags))
    if not options.dry_run:
        _announce(portal.pipeline(steps, name=name), as_json=options.json)
        return
    checked = portal.post("pipelines/check/", body_of(portal, steps, name, is_draft=True))
    if options.json:
        print_json(checked)
        return
    rows = [
        [
            *(step[key] for key in ("name", "jobs", "gpus")),
            ",".join(step["pools"]),
            *(", ".join(step[key]) for key in PARENT_KEYS),
        ]
        for step in checked
    ]
    print_table(["STEP", "JOBS", "GPUS", "POOL", "AFTER", "AFTER-ANY"], rows, numbers=["JOBS", "GPUS"])
    say("Nothing was submitted.")


def _announce(batch: Sweep | Pipeline, *, as_json: bool) -> None:
    if as_json:
        print_json(batch.raw)
        return
    show(f"Submitted {type(batch).__name__.lower()} {batch.id}, of {counted(batch.size, 'job')}: {batch.url}")
    if isinstance(batch, Pipeline):
        show_steps(batch)


def _axes(flags: list[str]) -> dict[str, str]:
    axes = dict(job_terms.assignment(each, "--sweep") for each in flags)
    if len(axes) < len(flags):
        raise WrongCommandLine("Give --sweep once for each name, with all of its values: NAME=a,b,c")
    return axes


def _refuse_file_as_command(words: list[str]) -> None:
    """In other tools, -f names a file."""
    if words and re.fullmatch(r"\S+\.ya?ml", words[0]):
        raise WrongCommandLine(f"To read a job from a file: gpuportal run --file {words[0]}")


def _quote(portal: Portal, terms: Json, *, jobs: int, as_json: bool) -> None:
    terms["project"] = project_to_use(portal, terms.get("project"))
    quote = portal.quote(**terms).raw
    if as_json:
        print_json(quote | {"jobs": jobs})
        return
    pools = " or ".join(each["pool"] for each in quote["by_pool"] or [quote])
    show(f"{size_of(quote)} of {pools} for {terms['project']}.")
    subject = "The first" if jobs > 1 else "It"
    for each in quote["by_pool"]:
        left = f", with {format_gpu_hours(each['free_gpu_seconds'])} left," if quote["gpus"] else ""
        show(f"  In {each['pool']}{left} it should start {describe_outlook(each['outlook'])}.")
    if quote["by_pool"]:
        show(f"If it starts in {quote['pool']}:")
    if quote["booking"]:
        _show_booking(quote, jobs=jobs)
        show(f"{subject} should start {describe_outlook(quote['outlook'])}.")
    elif quote["funded"]:
        _show_cost(quote, jobs=jobs)
        terms_in_words = f"{_terms_in_words(quote)} " if quote["covered"] else ""
        show(f"{terms_in_words}{subject} should start {describe_outlook(quote['outlook'])}.")
    else:
        show("As spare it is free, and yields at any time." if quote["gpus"] else _terms_without_gpus(quote))
        show(f"{subject} should start {describe_outlook(quote['outlook'])}.")
    if (other := quote["other_way"]) and not quote["booking"]:
        flag = "Without --slice" if other["uninterrupted"] else f"With --slice {other['protected_for']}"
        show(f"{flag}: {_terms_in_words(other)} {subject} would start {describe_outlook(other['outlook'])}.")
    if terms.get("after") or terms.get("after_any"):
        show("Those times are as if its parents had ended. It joins the line only once they have.")
    say("Nothing was submitted.")


def _terms_without_gpus(quote: Json) -> str:
    return f"Without GPUs it is free, and runs for at most {quote['time_limit']}. {quote['warning']}".strip()


def _terms_in_words(way: Json) -> str:
    if way["uninterrupted"]:
        return f"It runs uninterrupted for {way['protected_for']}, if its hours last."
    return f"It can be preempted after its slice of {way['protected_for']}, so it must save and resume."


def _show_booking(quote: Json, *, jobs: int) -> None:
    beyond = "Jobs beyond its GPUs queue and pay as usual." if jobs > 1 else ""
    show(" ".join(filter(None, [quote["booking_note"], beyond, quote["warning"]])))


def _show_cost(quote: Json, *, jobs: int) -> None:
    cost, free = quote["slice_gpu_seconds"], quote["free_gpu_seconds"]
    what = f"Running for all of {quote['protected_for']}" if quote["uninterrupted"] else "A slice"
    in_all = f" ({format_hours(jobs * cost)} for all {jobs:,} jobs)" if jobs > 1 else ""
    show(f"{what} costs {format_gpu_hours(cost)}{cost_in(quote)}{in_all}, of {format_hours(free)} left.")
    if quote["booking_note"]:
        show(quote["booking_note"])
    if quote["warning"] or not quote["covered"]:
        warning = quote["warning"] or "That does not cover it, so it would run as spare."
        show(f"{warning} `gpuportal request` asks for more.")
