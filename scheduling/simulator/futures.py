"""A lab seldom knows which of its jobs save their work, so it is shown both: none does, and all do."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from .workload import Workload

NOBODY_SAVES = "fairshare, nobody saves"
EVERYBODY_SAVES = "fairshare, everybody saves"


class Future(NamedTuple):
    policy: str
    workload: Workload


def with_saves(workload: Workload, saves: str | None) -> Workload:
    """Every job's `saves` becomes `notice`, `never` or `unknown`. None leaves each as it is."""
    if saves is None:
        return workload
    jobs = [replace(job, saves=saves != "never", saves_is_known=saves != "unknown") for job in workload.jobs]
    return replace(workload, jobs=jobs)


def futures(workload: Workload, policies: Iterable[str]) -> dict[str, Future]:
    """What to replay, by name. Only fairshare preempts, so only it depends on who saves."""
    found = {}
    for policy in policies:
        if policy == "fairshare" and not all(job.saves_is_known for job in workload.jobs):
            jobs = [job if job.saves_is_known else replace(job, saves=False) for job in workload.jobs]
            found[NOBODY_SAVES] = Future(policy, replace(workload, jobs=jobs))
            found[EVERYBODY_SAVES] = Future(policy, workload)
        else:
            found[policy] = Future(policy, workload)
    return found
