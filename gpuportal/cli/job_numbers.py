"""Which job a number means. One that is in Slurm has two: the portal's and Slurm's."""

import re
from argparse import ArgumentTypeError, Namespace
from dataclasses import dataclass

from gpuportal.client import Portal
from gpuportal.client.connection import Json

from .connecting import connect
from .errors import Failure
from .output import say
from .outside_jobs import OutsideJobs, find_outside_jobs

_NUMBER = re.compile(r"(?:#|(?P<portal>portal:)|(?P<prefix>slurm:))?(?P<digits>[0-9]{1,18}(?:_[0-9]{1,9})?)")


@dataclass(frozen=True)
class JobNumber:
    """As it was typed, unless that says that it is the portal's."""

    digits: str
    is_slurms: bool


def job_number(text: str) -> int | JobNumber:
    match = _NUMBER.fullmatch(text)
    is_portals = text.startswith(("#", "portal:"))
    if not match or (is_portals and "_" in text):
        raise ArgumentTypeError(f"“{text}” is not a whole number")
    if is_portals:
        return int(match["digits"])
    return JobNumber(match["digits"], is_slurms=bool(match["prefix"]) or "_" in text)


def resolve_jobs(options: Namespace) -> None:
    """Replace what was typed for `options.job` with the portal's numbers."""

    def resolved(typed: object) -> object:
        if not isinstance(typed, JobNumber):
            return typed
        job = _job_meant(typed, options.only_reads)
        if isinstance(job, OutsideJobs) and "explains_outside_jobs" not in options:
            raise Failure(f"{job}\nUse Slurm's own commands for it, such as squeue and scancel.")
        return job

    if "job" in options:
        options.job = (
            list(map(resolved, options.job)) if isinstance(options.job, list) else resolved(options.job)
        )


def resolve_parents(written: list[str]) -> list[str]:
    """Each job by the portal's number. What is no job's number, such as sweep:3, is left for the portal."""

    def resolved(text: str) -> str:
        try:
            typed = job_number(text)
        except ArgumentTypeError:
            return text
        job = _job_meant(typed, only_reads=False) if isinstance(typed, JobNumber) else typed
        if isinstance(job, OutsideJobs):
            raise Failure(f"{job}\nOnly a job that the portal runs can be waited for.")
        return str(job)

    return [resolved(text.strip()) for each in written for text in each.split(",")]


def _job_meant(typed: JobNumber, only_reads: bool) -> int | OutsideJobs:
    portal, digits = connect(), typed.digits
    if typed.is_slurms:
        return _slurms_job(portal, digits)
    # Only sbatch tells people Slurm's number, so only its jobs can be meant by a bare one.
    own = _own(portal, portal.get("jobs/", submission_id=digits)["results"])
    if not own or (slurms := _newest(own, digits))["id"] == int(digits):
        return int(digits)

    portals = next((job for job in portal.get("jobs/", id=digits)["results"]), None)
    is_own = portals is not None and portals["owner"] == portal.username
    if portals is None or (only_reads and not is_own) or (_is_open(slurms) and not _is_open(portals)):
        say(f"Slurm's job {digits} is the portal's job {slurms['id']}.")
        return slurms["id"]
    if only_reads or (is_own and not _is_open(slurms)):
        say(f"This is the portal's job {digits}. For Slurm's job {digits}, give slurm:{digits}.")
        return int(digits)
    raise Failure(
        f"{digits} is both your job in Slurm and a job of {portals['owner']}'s in the portal. "
        f"Give slurm:{digits} or portal:{digits}."
    )


def _slurms_job(portal: Portal, digits: str) -> int | OutsideJobs:
    found = portal.get("jobs/", engine_id=digits)["results"]
    if not any(_has_now(job, digits) for job in found) and (outside := find_outside_jobs(portal, digits)):
        return outside
    if not found:
        raise Failure(f"The portal has no job that Slurm calls {digits}. If it was refused, squeue says why.")
    return _newest(_own(portal, found) or found, digits)["id"]


def _own(portal: Portal, jobs: list[Json]) -> list[Json]:
    return [job for job in jobs if job["owner"] == portal.username]


def _newest(jobs: list[Json], digits: str) -> Json:
    """Slurm uses its numbers again, and two clusters may use the same."""
    holders = [job for job in jobs if _has_now(job, digits)]
    if len(holders) > 1:
        choices = " or ".join(f"portal:{job['id']} in {job['cluster'] or job['pool']}" for job in holders)
        raise Failure(f"Several clusters have a job {digits}. Give {choices}.")
    return max(holders or jobs, key=lambda job: job["id"])


def _has_now(job: Json, digits: str) -> bool:
    """An open job may have had the number only for an earlier run."""
    return _is_open(job) and job["engine_id"] == digits


def _is_open(job: Json) -> bool:
    return job["ended_at"] is None
