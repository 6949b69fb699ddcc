"""`gpuportal cancel`, `hold`, `release`, `extend` and `drill`"""

from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from .client import Json, Portal
from .errors import Failure, NotSignedIn, Unreachable, WrongCommandLine
from .options import add_command, add_job, number
from .output import moment, print_json, say, show

Subject = TypeVar("Subject")


def add_to(subparsers: Any) -> None:
    parser = add_command(subparsers, "cancel", cancel)
    add_job(parser, nargs="*")
    parser.add_argument("--sweep", type=number, metavar="N", help="every job of this sweep")
    add_job(add_command(subparsers, "hold", hold), nargs="+")
    add_job(add_command(subparsers, "release", release), nargs="+")
    parser = add_command(subparsers, "extend", extend, example="  gpuportal extend 12 30m")
    add_job(parser)
    parser.add_argument("by", metavar="DURATION")
    add_job(add_command(subparsers, "drill", drill))


def cancel(options: Namespace) -> int:
    """End jobs for good. A running one gets its notice and its grace."""
    if bool(options.job) == bool(options.sweep):
        raise WrongCommandLine("Give either the numbers of jobs, or --sweep and a sweep's number.")
    if options.sweep:
        return _act(options, "sweeps", [options.sweep], "cancel", lambda _: "is cancelled")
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


def extend(options: Namespace) -> None:
    """Lengthen a running job's slice, unless a better claim waits for its GPUs."""
    run = Portal().post(f"jobs/{options.job}/extend/", {"by": options.by})
    if options.json:
        print_json(run)
    else:
        show(f"The slice of job {options.job} now ends at {moment(run['slice_ends_at'])}.")


def drill(options: Namespace) -> None:
    """Preempt a job now, to prove that it saves and resumes."""
    run = Portal().post(f"jobs/{options.job}/drill/")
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
        except Failure as failure:
            failure.report(as_json=False)
            answers.append(failure.answer)
        else:
            if not as_json:
                show(describe(answers[-1]))
    if as_json:
        print_json(answers)
    return int(any("error" in answer for answer in answers))


def _act(options: Namespace, kind: str, ids: list[int], verb: str, outcome: Callable[[Json], str]) -> int:
    portal = Portal()
    return for_each(
        ids,
        lambda pk: portal.post(f"{kind}/{pk}/{verb}/"),
        lambda answer: f"{kind.removesuffix('s').capitalize()} {answer['id']} {outcome(answer)}.",
        as_json=options.json,
    )
