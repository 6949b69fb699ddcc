"""Submitting jobs, and controlling them while they wait."""

from copy import copy
from typing import Any

from django.db import transaction
from django.db.models import prefetch_related_objects

from budgets import roles
from budgets.locking import lock_pool
from budgets.models import Account, Pool
from gpuportal.core import audit, clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.changes import assign, check_fields, save_valid
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import Notification, User
from gpuportal.core.notifications import notify
from scheduling.access import require_control
from scheduling.models import Job, Run

from .job_checks import check_cluster, check_fit_in_pool, check_program, check_queue_length, check_times

DEFAULT_GRACE_S = 60
# What a submitter may say about a job, beyond its project and pool.
OPTIONS = (
    "name",
    "cluster",
    "image",
    "command",
    "built_in",
    "working_directory",
    "environment",
    "gpus",
    "gpus_per_node",
    "cpus_per_gpu",
    "memory_gb_per_gpu",
    "labels",
    "excluded_nodes",
    "slice_s",
    "grace_s",
    "notice_signal",
    "resumable",
    "funded",
    "priority",
    "time_limit_s",
    "retries",
)
CHANGEABLE = ("priority", "slice_s", "funded")


def draft_job(*, actor: User, project: Account, pool: Pool, gpus: int, slice_s: int, **options: Any) -> Job:
    """An unsaved job that the pool could run, for asking what it would cost and when it would start."""
    require(roles.is_member(actor, project), f"Only people in {project} can submit jobs to it.")
    if not project.is_project:
        raise Refused(f"{project} is not a project. Jobs belong to projects.", field="project")
    if project.archived_at:
        raise Refused(f"{project} is archived.", field="project")
    if gpus < 1:
        raise Refused("A job needs at least one GPU.", field="gpus")

    job = Job(owner=actor, project=project, pool=pool, gpus=gpus, slice_s=slice_s)
    assign(job, options, allowed=OPTIONS)
    if job.grace_s is None:
        job.grace_s = min(DEFAULT_GRACE_S, pool.settings.max_grace_s)
    check_cluster(job)
    check_times(job, pool.settings)
    check_fit_in_pool(job)
    return job


@transaction.atomic
def submit_job(*, actor: User, project: Account, pool: Pool, submission_key: str = "", **options: Any) -> Job:
    """Queue a job: see OPTIONS. Repeating a `submission_key` returns the job that it first made."""
    # Not the pool's lock: a submission need never wait for the dispatcher.
    User.objects.select_for_update(no_key=True).get(pk=actor.pk)
    if submission_key and (earlier := actor.jobs.filter(submission_key=submission_key).first()):
        asked = {"project": project, "pool": pool, **options}
        if asked.get("cluster") is None:
            asked.pop("cluster", None)  # its first run has set one
        if any(getattr(earlier, name) != value for name, value in asked.items() if name not in CHANGEABLE):
            raise Conflict(f"That idempotency key was used for {earlier}, which is a different job.")
        return earlier
    check_queue_length(actor, adding=1)

    pool = copy(pool)  # so that the caller's does not remember its clusters
    prefetch_related_objects([pool], "clusters")
    job = draft_job(actor=actor, project=project, pool=pool, **options)
    job.submission_key = submission_key
    check_program(job)
    # Its keys were just read, and its constraints hold by the lock above. Each check is a query.
    check_fields(job, but=["owner", "project", "pool"])
    job.save()
    audit.record("job.submit", job, actor=actor, gpus=job.gpus, slice_s=job.slice_s, funded=job.funded)
    wake_dispatcher(pool.pk)
    return job


def resubmit_job(*, actor: User, job: Job, submission_key: str = "") -> Job:
    """Queue a new job like an ended one. It starts with an empty checkpoint folder."""
    # Its environment may hold the owner's secrets.
    require(actor.pk == job.owner_id, "Only its owner can submit a job again.")
    if job.is_open:
        raise Conflict(f"{job} has not ended.")
    if job.submission_id:
        raise Refused(f"{job} was submitted to {job.cluster} directly, so submit it there again.")
    options = {name: getattr(job, name) for name in OPTIONS}
    return submit_job(
        actor=actor, project=job.project, pool=job.pool, submission_key=submission_key, **options
    )


@transaction.atomic
def change_job(*, actor: User, job: Job, **changes: Any) -> Job:
    """Change a queued job's priority, slice or funding. It keeps its place."""
    job = locked_job(actor, job)
    if not job.is_queued:
        raise Conflict(f"{job} is {job.state}. Only a job in the queue can be changed.")
    if differences := assign(job, changes, allowed=CHANGEABLE):
        check_times(job, job.pool.settings)
        save_valid(job, only=CHANGEABLE)
        audit.record("job.change", job, actor=actor, **differences)
        tell_owner(job, actor, f"changed {job}")
    return job


@transaction.atomic
def hold_job(*, actor: User, job: Job) -> Job:
    return _move(locked_job(actor, job), Job.State.WAITING, Job.State.HELD, "job.hold", actor)


@transaction.atomic
def release_job(*, actor: User, job: Job) -> Job:
    return _move(locked_job(actor, job), Job.State.HELD, Job.State.WAITING, "job.release", actor)


@transaction.atomic
def cancel_job(*, actor: User, job: Job) -> Job:
    """A queued job ends at once. A running one gets its notice and its grace."""
    job = locked_job(actor, job)
    if not job.is_open:
        raise Conflict(f"{job} has already ended.")
    job.note = f"Cancelled by {actor}."
    if job.is_queued:
        job.state, job.ended_at = Job.State.CANCELLED, clock.now()
    else:
        job.runs.live().get().give_notice_now(Run.Stop.CANCEL)
    job.save(update_fields=["state", "ended_at", "note"])
    audit.record("job.cancel", job, actor=actor)
    tell_owner(job, actor, f"cancelled {job}")
    return job


def locked_job(actor: User, job: Job) -> Job:
    """Check the actor, keep the dispatcher out until the transaction ends, and reread the job."""
    require_control(actor, job)
    wake_dispatcher(lock_pool(job.pool_id).pk)
    return Job.objects.get(pk=job.pk)


def tell_owner(job: Job, actor: User, what: str) -> None:
    notify(
        {job.owner} - {actor}, Notification.Kind.JOB_CHANGED, f"{actor} {what}.", link=job.get_absolute_url()
    )


def _move(job: Job, old: Job.State, new: Job.State, action: str, actor: User) -> Job:
    if job.state != old:
        raise Conflict(f"{job} is {job.get_state_display().lower()}, not {old.label.lower()}.")
    job.state = new
    job.save(update_fields=["state"])
    audit.record(action, job, actor=actor)
    tell_owner(job, actor, f"put {job} {'on hold' if new == Job.State.HELD else 'back in line'}")
    return job
