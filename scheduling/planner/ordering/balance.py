"""The balance that a funded job must have before it starts (rule 6)."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from scheduling.planner.snapshot import Job

from .shares import Share

AnyRun = TypeVar("AnyRun")


def set_aside(gpus: int, covered_s: int, grace_s: int) -> int:
    """The GPU-seconds that a budget must cover for a funded start."""
    return gpus * (covered_s + grace_s)


def slice_cost(job: Job) -> int:
    return set_aside(job.gpus, job.covered_s or job.slice_s, job.grace_s) if job.booking is None else 0


def is_funded(job: Job, project: Share) -> bool:
    return job.funded and (job.booking is not None or slice_cost(job) <= project.balance)


def funded_again(costs: Mapping[AnyRun, int], balance: int) -> Iterator[AnyRun]:
    """Of a project's runs that have turned spare, those that its balance covers, earlier ones first."""
    for run, cost in costs.items():
        if cost <= balance:
            balance -= cost
            yield run
