"""Submitting and cancelling many similar jobs at once."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

from django.db import transaction

from budgets.locking import lock_pool
from budgets.models import Account, Pool
from gpuportal import limits
from gpuportal.core import audit, clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.changes import assign, check_valid
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.models import User
from scheduling.access import require_control
from scheduling.models import Job, Run, Sweep

from .job_checks import check_command, check_program, check_queue_length, size_of
from .jobs import draft_job, tell_owner

JOBS_AT_ONCE = 100
VARYING = ("name", "command", "environment")


@transaction.atomic
def submit_sweep(
    *, actor: User, project: Account, pool: Pool, variations: Sequence[Mapping[str, Any]], **options: Any
) -> Sweep:
    """Queue a job for each variation, or none. A variation's variables are added to those in `options`."""
    if not 1 <= len(variations) <= limits.SWEEP_JOBS:
        raise Refused(f"A sweep has 1 to {limits.SWEEP_JOBS:,} jobs.", field="variations")
    User.objects.select_for_update(no_key=True).get(pk=actor.pk)
    check_queue_length(actor, adding=len(variations))
    shared = draft_job(actor=actor, project=project, pool=pool, **options)
    if _stored_size(shared) * len(variations) > limits.SWEEP_BYTES:
        most = limits.format_bytes(limits.SWEEP_BYTES)
        raise Refused(f"A sweep's commands, variables and names of nodes are at most {most} in all.")

    for number, variation in enumerate(variations, 1):
        _check_varied(_varied(shared, variation), number)
    first = _varied(shared, variations[0])
    check_program(first)
    check_valid(first)

    sweep = shared.sweep = Sweep.objects.create(owner=actor)
    # A few at a time, since each has a copy of the shared variables.
    for start in range(0, len(variations), JOBS_AT_ONCE):
        Job.objects.bulk_create(_varied(shared, each) for each in variations[start : start + JOBS_AT_ONCE])
    audit.record(
        "sweep.submit", sweep, actor=actor, jobs=len(variations), gpus=shared.gpus, funded=shared.funded
    )
    wake_dispatcher(pool.pk)
    return sweep


@transaction.atomic
def cancel_sweep(*, actor: User, sweep: Sweep) -> int:
    """Cancel those of its jobs that have not ended, and return how many."""
    first = sweep.jobs.earliest("id")
    require_control(actor, first)
    wake_dispatcher(lock_pool(first.pool_id).pk)
    count = sweep.jobs.filter(state__in=Job.OPEN).update(note=f"Cancelled by {actor}.")
    if not count:
        raise Conflict(f"All jobs of {sweep} have ended.")
    sweep.jobs.filter(state__in=Job.QUEUED).update(state=Job.State.CANCELLED, ended_at=clock.now())
    for run in Run.objects.live().filter(job__sweep=sweep).select_related("job__pool__settings"):
        run.give_notice_now(Run.Stop.CANCEL)
    audit.record("sweep.cancel", sweep, actor=actor, jobs=count)
    tell_owner(first, actor, f"cancelled {sweep}")
    return count


def _stored_size(job: Job) -> int:
    """What each job of a sweep stores again."""
    texts = [job.command, job.working_directory, *job.labels, *job.excluded_nodes]
    return sum(len(text.encode()) for text in texts) + size_of(job.environment)


def _varied(shared: Job, variation: Mapping[str, Any]) -> Job:
    job = copy(shared)
    assign(job, variation, allowed=VARYING)
    job.environment = shared.environment | job.environment
    return job


def _check_varied(job: Job, number: int) -> None:
    try:
        check_command(job)
        check_valid(job, only=VARYING)
    except Refused as refusal:
        raise Refused(f"Job {number} of the sweep: {refusal}", field="variations") from refusal
