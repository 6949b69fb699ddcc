"""Submitting and cancelling many similar jobs at once."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

from django.db import transaction

from budgets.locking import lock_pool
from budgets.models import Account, Pool, raise_version
from gpuportal import limits
from gpuportal.core import audit
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.changes import assign, check_fields
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.models import User
from gpuportal.job_spec import FIELDS
from scheduling.jobs.lifecycle import change_state, give_notice
from scheduling.models import Job, Run, Sweep
from scheduling.models.keys import new_key
from scheduling.permissions import require_control

from .job_checks import (
    CheckedEnvironment,
    check_command,
    check_environment,
    check_program,
    check_queue_length,
)
from .jobs import draft_job, tell_owner

JOBS_AT_ONCE = 500
VARYING = [field.attribute for field in FIELDS if field.varies]
_NOT_VARYING = {field.name for field in Job._meta.fields} - set(VARYING)


def submit_sweep(
    *, actor: User, project: Account, pool: Pool, variations: Sequence[Mapping[str, Any]], **options: Any
) -> Sweep:
    """Queue a job for each variation, or none. A variation's variables are added to those in `options`."""
    if not 1 <= len(variations) <= limits.SWEEP_JOBS:
        raise Refused(f"A sweep has 1 to {limits.SWEEP_JOBS:,} jobs.", field="variations")
    # All checks come before the transaction, which on SQLite keeps every other writer waiting.
    shared = draft_job(actor=actor, project=project, pool=pool, **options)
    variables = options.get("environment", {})
    sweep = shared.sweep = Sweep(owner=actor, excluded_nodes=shared.excluded_nodes)
    sweep.variables, shared.variables, shared.excluded_nodes = variables, {}, []
    shared.has_sweeps_variables = True
    if _stored_size(shared) * len(variations) > limits.SWEEP_BYTES:
        most = limits.format_bytes(limits.SWEEP_BYTES)
        raise Refused(f"A sweep's commands, directories and labels are at most {most} in all.")

    environment = check_environment(variables, owner=actor, secrets=shared.secrets)
    jobs = [_varied(shared, each, environment, number) for number, each in enumerate(variations, 1)]
    check_program(jobs[0])
    _store(sweep, jobs, actor)
    return sweep


@transaction.atomic
def _store(sweep: Sweep, jobs: Sequence[Job], actor: User) -> None:
    User.objects.select_for_update(no_key=True).get(pk=actor.pk)
    check_queue_length(actor, adding=len(jobs))
    sweep.save()
    for job in jobs:
        job.sweep = sweep
    for start in range(0, len(jobs), JOBS_AT_ONCE):
        Job.objects.bulk_create(jobs[start : start + JOBS_AT_ONCE])
    first = jobs[0]
    audit.record("sweep.submit", sweep, actor=actor, jobs=len(jobs), gpus=first.gpus, funded=first.funded)
    raise_version(first.pool_id)
    wake_dispatcher(first.pool_id)


@transaction.atomic
def cancel_sweep(*, actor: User, sweep: Sweep) -> int:
    """Cancel those of its jobs that have not ended, and return how many."""
    first = sweep.jobs.earliest("id")
    require_control(actor, first)
    wake_dispatcher(lock_pool(first.pool_id).pk)
    note = f"Cancelled by {actor}."
    count = sweep.jobs.filter(state__in=Job.OPEN).update(note=note)
    if not count:
        raise Conflict(f"All jobs of {sweep} have ended.")
    queued = sweep.jobs.filter(state__in=Job.QUEUED).only("state", "sweep")
    change_state(list(queued), Job.State.CANCELLED, note=note, actor=actor)
    for run in Run.objects.live().filter(job__sweep=sweep).select_related("job__pool__settings"):
        give_notice(run, Run.Stop.CANCEL, actor=actor)
    audit.record("sweep.cancel", sweep, actor=actor, jobs=count)
    tell_owner(first, actor, f"cancelled {sweep}")
    return count


def _stored_size(job: Job) -> int:
    """The bytes of text that are stored once for each job of a sweep."""
    return sum(len(text.encode()) for text in (job.command, job.working_directory, *job.labels, *job.secrets))


def _varied(shared: Job, variation: Mapping[str, Any], environment: CheckedEnvironment, number: int) -> Job:
    job, changes = copy(shared), dict(variation)
    variables = changes.pop("environment", {})
    try:
        environment.check_adding(variables)
        job.key, job.variables = new_key(), variables
        assign(job, changes, allowed=VARYING)
        check_command(job)
        check_fields(job, but=_NOT_VARYING)
    except Refused as refusal:
        raise Refused(f"Job {number} of the sweep: {refusal}", field="variations") from refusal
    return job
