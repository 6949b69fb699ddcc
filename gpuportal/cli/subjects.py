"""What a command acts on: jobs, or a whole sweep or pipeline, which may be written as tables print it."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass

from gpuportal.client import Pipeline, Portal, Sweep

from .errors import WrongCommandLine
from .job_numbers import JobNumber, job_number
from .options import add_job, number


@dataclass(frozen=True)
class BatchNumber:
    # "sweep" or "pipeline"
    kind: str
    id: int

    def find(self, portal: Portal) -> Sweep | Pipeline:
        return portal.get_sweep(self.id) if self.kind == "sweep" else portal.get_pipeline(self.id)


def add_subjects(parser: ArgumentParser, *kinds: str, only_reads: bool = False) -> None:
    def subject(text: str) -> int | JobNumber | BatchNumber:
        kind, _, digits = text.partition(":")
        return BatchNumber(kind, number(digits)) if kind in kinds else job_number(text)

    add_job(parser, nargs="*", only_reads=only_reads, type=subject)
    for kind in kinds:
        parser.add_argument(
            f"--{kind}", type=number, metavar="N", help=f"this whole {kind}; or write {kind}:N"
        )
    parser.set_defaults(kinds=kinds)


def subjects_in(options: Namespace) -> list[int | BatchNumber]:
    flagged = [BatchNumber(kind, pk) for kind in options.kinds if (pk := getattr(options, kind)) is not None]
    if len(flagged) + bool(options.job) != 1:
        raise _give_one(options)
    return [*options.job, *flagged]


def batch_in(options: Namespace) -> BatchNumber | None:
    """For a command that takes one by itself. None if jobs were named."""
    subjects = subjects_in(options)
    batch = next((each for each in subjects if isinstance(each, BatchNumber)), None)
    if batch and len(subjects) > 1:
        raise _give_one(options)
    return batch


def _give_one(options: Namespace) -> WrongCommandLine:
    flags = " or ".join(f"--{kind} N" for kind in options.kinds)
    return WrongCommandLine(f"Give either the numbers of jobs, or {flags}.")
