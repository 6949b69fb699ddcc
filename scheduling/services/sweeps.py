"""Submitting and controlling many similar jobs at once."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from budgets.models import Account
from gpuportal import limits
from gpuportal.core import audit
from gpuportal.core.changes import assign, check_fields
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.lib.credentials import credentials_in
from gpuportal.core.models import User
from gpuportal.job_spec import FIELDS
from scheduling.dependencies.declaring import pools_of_parents, store_dependencies
from scheduling.dependencies.progress import latest_tries
from scheduling.dependencies.refs import Ref
from scheduling.dependencies.review import review
from scheduling.jobs.lifecycle import change_state, give_notice
from scheduling.models import CodeVersion, Job, PoolList, Run, Sweep
from scheduling.models.keys import new_key
from scheduling.several_pools.locks import lock_pools_of

from .code_versions import replace_snapshots
from .job_checks import (
    CheckedEnvironment,
    check_command,
    check_environment,
    check_program,
)
from .jobs import JOBS_AT_ONCE, Pools, announce, draft_job, lock_to_submit, locked_job, retry_jobs, tell_owner

VARYING = [field.attribute for field in FIELDS if field.varies]
_NOT_VARYING = {field.name for field in Job._meta.fields} - set(VARYING)


def submit_sweep(*, actor: User, **terms: Any) -> Sweep:
    """Queue a job for each variation, or none. It takes what `draft_sweep` does."""
    # All checks come before the transaction, which on SQLite keeps every other writer waiting.
    sweep, jobs = draft_sweep(actor=actor, **terms)
    with transaction.atomic():
        lock_to_submit(actor, pools_of_parents(jobs[:1]), adding=len(jobs))
        store_sweep(sweep, jobs)
    return sweep


def draft_sweep(
    *,
    actor: User,
    project: Account,
    variations: Sequence[Mapping[str, Any]],
    pool: Pools = (),
    max_running: int | None = None,
    **options: Any,
) -> tuple[Sweep, list[Job]]:
    """A variation's variables are added to those in `options`. So are its `values`, which are also shown."""
    if not 1 <= len(variations) <= limits.SWEEP_JOBS:
        raise Refused(f"A sweep has 1 to {limits.SWEEP_JOBS:,} jobs.", field="variations")
    _check_limit(max_running)
    shared = draft_job(actor=actor, project=project, pool=pool, **options)
    variables = options.get("environment", {})
    sweep = shared.sweep = Sweep(
        owner=actor, name=shared.name, excluded_nodes=shared.excluded_nodes, max_running=max_running
    )
    sweep.variables, shared.variables, shared.excluded_nodes = variables, {}, []
    shared.has_sweeps_variables = True
    if stored_size(shared) * len(variations) > limits.SWEEP_BYTES:
        most = limits.format_bytes(limits.SWEEP_BYTES)
        raise Refused(f"A sweep's commands, directories and labels are at most {most} in all.")

    environment = check_environment(variables, owner=actor, secrets=shared.secrets)
    jobs = [_varied(shared, each, environment, number) for number, each in enumerate(variations, 1)]
    check_program(jobs[0])
    return sweep, jobs


def store_sweep(sweep: Sweep, jobs: Sequence[Job]) -> None:
    """Store a draft. Call `lock_to_submit` first."""
    sweep.save()
    PoolList.store(jobs[0].pool_list_id)
    for job in jobs:
        job.sweep = sweep
    for start in range(0, len(jobs), JOBS_AT_ONCE):
        Job.objects.bulk_create(jobs[start : start + JOBS_AT_ONCE])
    first = jobs[0]
    store_dependencies(first)
    review([sweep.ref])
    audit.record(
        "sweep.submit", sweep, actor=sweep.owner, jobs=len(jobs), gpus=first.gpus, funded=first.funded
    )
    announce(first)


@transaction.atomic
def limit_sweep(*, actor: User, sweep: Sweep, max_running: int | None) -> Sweep:
    """Set how many of its jobs may run at a time. A lower limit stops none that runs."""
    first = locked_job(actor, sweep.jobs.earliest("id"))
    _check_limit(max_running)
    sweep = Sweep.objects.get(pk=sweep.pk)
    if differences := assign(sweep, {"max_running": max_running}, allowed=["max_running"]):
        sweep.save(update_fields=differences)
        review([sweep.ref])
        audit.record("sweep.change", sweep, actor=actor, **differences)
        tell_owner(first, actor, f"changed how many jobs of {sweep} may run at a time")
    return sweep


@transaction.atomic
def retry_sweep(
    *, actor: User, sweep: Sweep, cancelled: bool = False, snapshots: Sequence[CodeVersion] = ()
) -> list[Job]:
    """Submit its failed jobs again, and if asked its cancelled ones. A second call finds none."""
    require(actor.pk == sweep.owner_id, "Only its owner can submit a sweep's jobs again.")
    lock_pools_of(sweep.jobs.earliest("id"))
    if tries := retry_jobs(actor, list(jobs_to_retry([sweep.ref], cancelled=cancelled))):
        replace_snapshots(actor=actor, jobs=sweep.jobs.all(), versions=snapshots)
        audit.record("sweep.retry", sweep, actor=actor, jobs=len(tries))
    return tries


def jobs_to_retry(refs: Collection[Ref], *, cancelled: bool) -> QuerySet[Job]:
    return latest_tries(refs).filter(state__in=Job.UNSUCCESSFUL if cancelled else Job.FAILURES).order_by("id")


@transaction.atomic
def cancel_sweep(*, actor: User, sweep: Sweep) -> int:
    """Cancel those of its jobs that have not ended, and return how many."""
    first = locked_job(actor, sweep.jobs.earliest("id"))
    if not (count := cancel_open_jobs(sweep.jobs.all(), actor)):
        raise Conflict(f"All jobs of {sweep} have ended.")
    audit.record("sweep.cancel", sweep, actor=actor, jobs=count)
    tell_owner(first, actor, f"cancelled {sweep}")
    return count


def cancel_open_jobs(jobs: QuerySet[Job], actor: User) -> int:
    """Return how many were open. Hold the locks of their pools."""
    note = f"Cancelled by {actor}."
    count = jobs.filter(state__in=Job.OPEN).update(note=note)
    queued = jobs.filter(state__in=Job.QUEUED).only("state", "sweep", "pool", "pool_list", "first_try")
    change_state(list(queued), Job.State.CANCELLED, note=note, actor=actor)
    for run in Run.objects.live().filter(job__in=jobs).select_related("job__pool__settings"):
        give_notice(run, Run.Stop.CANCEL, actor=actor)
    return count


def stored_size(job: Job) -> int:
    """The bytes of text that are stored once for each job of a sweep."""
    texts = (job.command, job.working_directory, *job.labels, *job.secrets, *job.after, *job.after_any)
    return sum(len(text.encode()) for text in texts)


def _check_limit(max_running: int | None) -> None:
    if max_running is not None and not 1 <= max_running <= limits.SWEEP_JOBS:
        raise Refused(
            f"Let 1 to {limits.SWEEP_JOBS:,} jobs run at a time, or give no limit.", field="max_running"
        )


def _shown(values: Mapping[str, str]) -> list[list[str]]:
    """Pairs, because PostgreSQL does not keep the order of an object's keys."""
    most = limits.SWEEP_VALUE_CHARACTERS
    pairs = [
        [name[:most], value[:most]]
        for name, value in values.items()
        if not any(credentials_in({name: value}))
    ]
    return pairs[: limits.SWEEP_VALUES]


def _varied(shared: Job, variation: Mapping[str, Any], environment: CheckedEnvironment, number: int) -> Job:
    job, changes = copy(shared), dict(variation)
    values = changes.pop("values", {})
    variables, job.sweep_values = values | changes.pop("environment", {}), _shown(values)
    try:
        environment.check_adding(variables)
        job.key, job.variables = new_key(), variables
        assign(job, changes, allowed=VARYING)
        check_command(job)
        check_fields(job, but=_NOT_VARYING)
    except Refused as refusal:
        raise Refused(f"Job {number} of the sweep: {refusal}", field="variations") from refusal
    return job
