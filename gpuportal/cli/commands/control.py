"""`gpuportal cancel`, `hold`, `release`, `set-env`, `finish`, `extend` and `drill`"""

from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from gpuportal.cli.connecting import connect
from gpuportal.cli.errors import report
from gpuportal.cli.options import add_command, add_job
from gpuportal.cli.output import moment, print_json, say, show
from gpuportal.cli.subjects import add_subjects, batch_in
from gpuportal.cli.submitting.job_terms import add_variable_flags, variables_of
from gpuportal.client import NotSignedIn, PortalError, Unreachable
from gpuportal.client.connection import Json

Subject = TypeVar("Subject")


def add_to(subparsers: Any) -> None:
    add_subjects(add_command(subparsers, "cancel", cancel), "sweep", "pipeline")
    add_job(add_command(subparsers, "hold", hold), nargs="+")
    add_job(add_command(subparsers, "release", release), nargs="+")
    parser = add_command(subparsers, "set-env", set_env)
    add_job(parser, nargs="+")
    add_variable_flags(parser)
    add_job(add_command(subparsers, "finish", finish), nargs="+")
    parser = add_command(subparsers, "extend", extend, example="  gpuportal extend 12 30m")
    add_job(parser)
    parser.add_argument("by", metavar="DURATION")
    add_job(add_command(subparsers, "drill", drill))


def cancel(options: Namespace) -> int:
    """End jobs for good. A running one gets its notice and its grace."""
    if batch := batch_in(options):
        return _act(options, f"{batch.kind}s", [batch.id], "cancel", lambda _: "is cancelled")
    return _act(
        options,
        "jobs",
        options.job,
        "cancel",
        lambda job: "has its notice" if job["state"] == "running" else "is cancelled",
    )


def hold(options: Namespace) -> int:
    """Keep waiting jobs from starting. They keep their places."""
    return _act(options, "jobs", options.job, "hold", lambda _: "is on hold")


def release(options: Namespace) -> int:
    """Put jobs that are on hold back in line."""
    return _act(options, "jobs", options.job, "release", lambda _: "is back in line")


def set_env(options: Namespace) -> int:
    """Replace the variables of queued jobs by this shell's. They keep their places and checkpoints."""
    portal, body = connect(), {"environment": variables_of(options)}
    return for_each(
        options.job,
        lambda pk: portal.post(f"jobs/{pk}/environment/", body),
        lambda job: f"Job {job['id']} has the new variables.",
        as_json=options.json,
    )


def finish(options: Namespace) -> int:
    """Answer that a job had finished, when the portal cannot tell. `release` runs it again."""
    return _act(options, "jobs", options.job, "finish", lambda _: "is marked as finished")


def extend(options: Namespace) -> None:
    """Lengthen a running job's slice or protection, unless a better claim waits for its GPUs."""
    run = connect().post(f"jobs/{options.job}/extend/", {"by": options.by})
    if options.json:
        print_json(run)
    else:
        word = "protection" if run["uninterrupted"] else "slice"
        show(f"The {word} of job {options.job} now ends at {moment(run['slice_ends_at'])}.")


def drill(options: Namespace) -> None:
    """Preempt a job now, to prove that it saves and resumes."""
    run = connect().post(f"jobs/{options.job}/drill/")
    if options.json:
        print_json(run)
    else:
        show(f"Job {options.job} has its notice, and until {moment(run['kill_at'])} to save.")
        say(f"`gpuportal logs -f {options.job}` should show it resume.")


def for_each(
    subjects: Iterable[Subject],
    act: Callable[[Subject], Json],
    describe: Callable[[Json], str],
    *,
    as_json: bool,
) -> int:
    """One refusal does not stop the rest, but makes the exit code 1."""
    answers = []
    for subject in subjects:
        try:
            answers.append(act(subject))
        except (Unreachable, NotSignedIn):
            raise
        except PortalError as failure:
            report(failure, as_json=False)
            answers.append(failure.answer)
        else:
            if not as_json:
                show(describe(answers[-1]))
    if as_json:
        print_json(answers)
    return int(any("error" in answer for answer in answers))


def _act(options: Namespace, kind: str, ids: list[int], verb: str, outcome: Callable[[Json], str]) -> int:
    portal = connect()
    return for_each(
        ids,
        lambda pk: portal.post(f"{kind}/{pk}/{verb}/"),
        lambda answer: f"{kind.removesuffix('s').capitalize()} {answer['id']} {outcome(answer)}.",
        as_json=options.json,
    )
