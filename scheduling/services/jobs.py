"""Submitting jobs, and controlling them while they wait."""

import math
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import Any

from django.db import transaction
from django.db.models import prefetch_related_objects

from budgets import permissions
from budgets.models import Account, Pool, raise_version
from budgets.selectors.default_pool import require_default_pool
from gpuportal.core import audit
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.changes import assign, check_fields, save_valid
from gpuportal.core.clock import format_moment
from gpuportal.core.encryption import Unreadable
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.lib.durations import format_duration
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import notify
from gpuportal.job_spec import FIELDS, Type
from scheduling.cpu_jobs.terms import settle_terms
from scheduling.dependencies.declaring import check_parents, lock_pools, pools_of_parents, store_dependencies
from scheduling.dependencies.progress import latest_tries
from scheduling.dependencies.rechecks import recheck_children_of
from scheduling.dependencies.refs import Ref
from scheduling.dependencies.review import review
from scheduling.jobs.ending import lost_work
from scheduling.jobs.leavers import why_owner_is_gone
from scheduling.jobs.lifecycle import change_state, give_notice, record_event
from scheduling.jobs.variables import review_variables
from scheduling.models import CodeVersion, Job, JobEvent, OutsideRun, PoolList, Reservation, Run
from scheduling.models.keys import new_key
from scheduling.permissions import require_control
from scheduling.sessions.terms import kill_time_on_cancel, settle_session
from scheduling.several_pools.locks import lock_pools_of

from .code_versions import check_code_version, replace_snapshots
from .job_checks import (
    check_cluster,
    check_environment,
    check_fit_in_pool,
    check_pools_go_together,
    check_program,
    check_queue_length,
    check_times,
)

# What a submitter may say about a job, beyond its project and pool.
OPTIONS = [*(field.attribute for field in FIELDS), "code_version"]
CHANGEABLE = [field.attribute for field in FIELDS if field.is_changeable]
JOBS_AT_ONCE = 500
# One pool, several with the preferred first, or none for the project's default.
Pools = Pool | Sequence[Pool]
# All in which two jobs of a sweep can differ, and what ties them to it.
_FROM_THE_LAST_TRY = [
    *CHANGEABLE,
    *(field.attribute for field in FIELDS if field.varies and field.type is not Type.VARIABLES),
    *("sweep_id", "sweep_values", "excluded_nodes"),
    *("variable_names", "encrypted_variables", "has_sweeps_variables"),
]


def draft_job(*, actor: User, project: Account, pool: Pools = (), **options: Any) -> Job:
    """An unsaved job that each pool could run, for asking what it would cost and when it would start."""
    require(permissions.is_member(actor, project), f"Only people in {project} can submit jobs to it.")
    if not project.is_project:
        raise Refused(f"{project} is not a project. Jobs belong to projects.", field="project")
    if project.archived_at:
        raise Refused(f"{project} is archived.", field="project")

    pools = _with_clusters([pool] if isinstance(pool, Pool) else pool or [require_default_pool(project)])
    job = Job(owner=actor, project=project, pool=pools[0], says_resumable=options.get("resumable") is True)
    if len(pools) > 1:
        job.pool_list_id, job.pools = PoolList.key_of(each.pk for each in pools), pools
    assign(job, options, allowed=OPTIONS)
    if job.grace_s is None:
        job.grace_s = min(job.pool.settings.usual_grace_s, *(each.settings.max_grace_s for each in pools))
    job.asked_cluster = job.cluster
    for field in FIELDS:
        if field.type is Type.NAMES:
            setattr(job, field.name, list(dict.fromkeys(getattr(job, field.name))))
        elif field.type is Type.NUMBER and math.isnan(getattr(job, field.name)):
            raise Refused("Give a number.", field=field.name)
    # Check the fields first, since later checks calculate with them. The foreign keys were just read.
    check_fields(job, but=["owner", "project", "pool", "pool_list", "cluster", "asked_cluster"])
    settle_terms(job)
    settle_session(job)
    check_environment(options.get("environment", {}), owner=actor, secrets=job.secrets)
    check_parents(job)
    check_code_version(job)
    check_pools_go_together(job)
    for there in map(job.as_in, pools):
        check_cluster(there)
        check_times(there, there.pool.settings)
        check_fit_in_pool(there)
    return job


def _with_clusters(pools: Sequence[Pool]) -> list[Pool]:
    copies = [copy(pool) for pool in dict.fromkeys(pools)]  # so that nothing is cached on the caller's
    prefetch_related_objects(copies, "clusters")
    return copies


@transaction.atomic
def submit_job(*, actor: User, project: Account, pool: Pools = (), **options: Any) -> Job:
    """Queue a job: see OPTIONS."""
    job = draft_job(actor=actor, project=project, pool=pool, **options)
    check_program(job)
    lock_to_submit(actor, pools_of_parents([job]), adding=1)
    store_job(job)
    return job


def lock_to_submit(actor: User, pool_ids: Collection[int], *, adding: int) -> None:
    """Lock the user, and only the pools that are given, so that most submissions wait for no dispatcher."""
    lock_pools(pool_ids)
    User.objects.select_for_update(no_key=True).values("id").get(pk=actor.pk)
    check_queue_length(actor, adding=adding)


def store_job(job: Job) -> None:
    """Store a draft that has passed its checks. Call `lock_to_submit` first."""
    PoolList.store(job.pool_list_id)
    job.save()
    if job.after or job.after_any:
        store_dependencies(job)
        review([job.ref])
        job.refresh_from_db(fields=Job.WAIT_FIELDS)
    audit.record("job.submit", job, actor=job.owner, gpus=job.gpus, slice_s=job.slice_s, funded=job.funded)
    announce(job)


def announce(job: Job) -> None:
    """Tell its pools of a job that has just been stored."""
    raise_version(*job.pool_ids)
    for pool_id in job.pool_ids:
        wake_dispatcher(pool_id)


@transaction.atomic
def resubmit_job(*, actor: User, job: Job, snapshots: Sequence[CodeVersion] = ()) -> Job:
    """Queue a new job like an ended one. It starts with an empty checkpoint folder.

    If the old one did not finish, the new one is its next try. Otherwise it is a job of its own.
    """
    options = _options_to_repeat(actor, job)
    lock_pools([*job.pool_ids, *pools_of_parents([job])])
    latest = latest_tries([Ref(job.first_try_or_own_id)]).get()
    if latest.state in Job.UNSUCCESSFUL:
        new = retry_jobs(actor, [latest])[0]
    else:
        new = submit_job(actor=actor, project=job.project, pool=_pools_to_repeat(job), **options)
    replace_snapshots(actor=actor, jobs=Job.objects.filter(pk=new.pk), versions=snapshots)
    return new


def retry_jobs(actor: User, jobs: Sequence[Job]) -> list[Job]:
    """Queue the next try of each of these, which did not finish. Hold the locks of their pools."""
    lock_to_submit(actor, (), adding=len(jobs))
    # The jobs of a sweep share all that the checks look at.
    drafts: dict[Ref, Job] = {}
    for job in jobs:
        if job.ref not in drafts or job.are_variables_erased:
            options = _options_to_repeat(actor, job)
            drafts[job.ref] = draft_job(
                actor=actor, project=job.project, pool=_pools_to_repeat(job), **options
            )
            check_program(drafts[job.ref])
    tries = Job.objects.bulk_create(
        [_next_try(job, drafts[job.ref]) for job in jobs], batch_size=JOBS_AT_ONCE
    )
    Job.objects.filter(pk__in=[job.pk for job in jobs]).update(was_retried=True)
    review(drafts.keys())
    recheck_children_of({*drafts, *(Ref(job.first_try_or_own_id) for job in jobs)})
    for job in {job.ref: job for job in tries}.values():
        job.refresh_from_db(fields=Job.WAIT_FIELDS)
        terms = {"gpus": job.gpus, "slice_s": job.slice_s, "funded": job.funded}
        audit.record("job.submit", job, actor=actor, **terms, first_try=job.first_try_id)
        for pool_id in job.pool_ids:
            wake_dispatcher(pool_id)
    return tries


def _pools_to_repeat(job: Job) -> list[Pool]:
    """Without those that the portal no longer governs. A next try keeps them in its list, unused."""
    if not job.pool_list_id:
        return [job.pool]
    return [pool for pool in job.pools if any(each.is_governed for each in pool.clusters.all())] or job.pools


def _options_to_repeat(actor: User, job: Job) -> dict[str, Any]:
    # Only the owner may, since the job's environment can hold their secrets.
    require(actor.pk == job.owner_id, "Only its owner can submit a job again.")
    if job.is_open:
        raise Conflict(f"{job} has not ended.")
    if job.submission_id:
        raise Refused(f"{job} was submitted to {job.cluster} directly, so submit it there again.")
    if job.is_environment_erased:
        raise Refused(f"The variables of {job} have been erased, so submit it anew.")
    try:
        options = {name: getattr(job, name) for name in OPTIONS}
    except Unreadable:
        raise Refused(f"The variables of {job} cannot be read any more, so submit it anew.") from None
    options |= {"cluster": job.asked_cluster, "excluded_nodes": job.all_excluded_nodes}
    if job.resumable and not job.says_resumable:
        del options["resumable"]
    if job.code_version and not job.code_version.is_snapshot:
        del options["code_version"]  # it runs what is there now, which is often the reason to submit again
    return options


def _next_try(last: Job, draft: Job) -> Job:
    job = copy(draft)
    job.key, job.first_try_id, job.pool_list_id = new_key(), last.first_try_or_own_id, last.pool_list_id
    if last.pool_list_id:
        job.pools = last.pools if len(draft.pools) < len(last.pool_ids) else draft.pools
    for name in _FROM_THE_LAST_TRY:
        setattr(job, name, getattr(last, name))
    if last.sweep_id:
        # Its results stand beside the other jobs', so its code is compared with theirs.
        job.code_version_id = last.code_version_id
    return job


@transaction.atomic
def change_job(*, actor: User, job: Job, **changes: Any) -> Job:
    """Change a queued job's priority, slice, time limit or funding. It keeps its place."""
    job = locked_job(actor, job)
    if not job.is_queued:
        raise Conflict(f"{job} is {job.state}. Only a job in the queue can be changed.")
    if not job.gpus and (changes.get("funded") or changes.get("slice_s")):
        raise Refused("A job without GPUs is free of charge, and has no slice.")
    protected_s = job.protection.seconds
    if differences := assign(job, changes, allowed=CHANGEABLE):
        settle_terms(job)
        if "slice_s" in differences:
            job.lost_run_s = 0  # the owner's choice of slice overrides the automatic uninterrupted retry
        if "time_limit_s" in differences and job.time_limit_s and job.time_limit_s <= job.ran_s:
            raise Refused(f"It has already run for {format_duration(job.ran_s)}.", field="time_limit_s")
        _change_in_each_pool(job, differences)
        if job.protection.seconds > protected_s:
            _give_up_reservation(job)
        save_valid(job, only=CHANGEABLE)
        record_event(job, JobEvent.Kind.CHANGED, _describe(job, differences), actor=actor)
        audit.record("job.change", job, actor=actor, **differences)
        tell_owner(job, actor, f"changed {job}")
    return job


@transaction.atomic
def replace_variables(*, actor: User, job: Job, environment: Mapping[str, str]) -> Job:
    """Give a queued job all of its variables anew. It keeps its place and its checkpoints."""
    require(actor.pk == job.owner_id, "Only its owner can give a job variables.")
    job = locked_job(actor, job)
    if not job.is_queued:
        raise Conflict(f"{job} is {job.state}. Only a job in the queue can be changed.")
    if job.built_in or job.submission_id:
        raise Refused(f"{job} takes no variables from the portal.", field="environment")
    # A secret that is missing does not stop this. The job then waits for it.
    secrets = [secret.name for secret in actor.secrets.filter(name__in=job.secrets) if secret.is_readable]
    check_environment(environment, owner=actor, secrets=secrets)
    job.environment = environment
    job.save()
    review_variables([job])
    record_event(job, JobEvent.Kind.CHANGED, "It has new variables.", actor=actor)
    audit.record("job.replace_variables", job, actor=actor, count=len(environment))
    return job


@transaction.atomic
def hold_job(*, actor: User, job: Job) -> Job:
    return _move(locked_job(actor, job), Job.State.WAITING, Job.State.HELD, "job.hold", actor)


@transaction.atomic
def release_job(*, actor: User, job: Job) -> Job:
    job = locked_job(actor, job)
    if job.state == Job.State.HELD and (reason := why_owner_is_gone(job.owner, job.project)):
        raise Conflict(f"{job} can be released once its owner is back. {reason}")
    if unknown := OutsideRun.objects.live().filter(job_key=job.key).first():
        raise Conflict(f"{job} is still running, as {unknown.name}. It can be released when that has ended.")
    if job.needs_answer:
        lost_work.run_again(job)
    return _move(job, Job.State.HELD, Job.State.WAITING, "job.release", actor)


@transaction.atomic
def finish_job(*, actor: User, job: Job) -> Job:
    """Say that the run which exited with 0 after its notice had done all of the job's work."""
    job = locked_job(actor, job)
    if not job.needs_answer:
        raise Conflict(
            f"{job} is {job.get_state_display().lower()}, and there is no doubt about its last run."
        )
    run = job.runs.get(number=job.run_count)
    run.outcome, job.waits_for = Run.Outcome.FINISHED, None
    run.save(update_fields=["outcome"])
    job.save(update_fields=Job.WAIT_FIELDS)
    change_state(job, Job.State.FINISHED, run=run, actor=actor)
    audit.record("job.finish", job, actor=actor)
    tell_owner(job, actor, f"marked {job} as finished")
    return job


@transaction.atomic
def cancel_job(*, actor: User, job: Job) -> Job:
    """A queued job ends at once. A running one gets its notice and its grace."""
    job = locked_job(actor, job)
    if not job.is_open:
        raise Conflict(f"{job} has already ended.")
    job.note = f"Cancelled by {actor}."
    if job.is_queued:
        change_state(job, Job.State.CANCELLED, note=job.note, actor=actor)
    else:
        job.save(update_fields=["note"])
        give_notice(
            job.runs.live().get(), Run.Stop.CANCEL, actor=actor, kill_at=kill_time_on_cancel(job, actor)
        )
    audit.record("job.cancel", job, actor=actor)
    tell_owner(job, actor, f"cancelled {job}")
    return job


def locked_job(actor: User, job: Job) -> Job:
    """Check the actor, keep the dispatcher out until the transaction ends, and reread the job."""
    require_control(actor, job)
    lock_pools_of(job)
    return Job.objects.get(pk=job.pk)


def tell_owner(job: Job, actor: User, what: str) -> None:
    notify(
        {job.owner} - {actor}, Notification.Kind.JOB_CHANGED, f"{actor} {what}.", link=job.get_absolute_url()
    )


def _change_in_each_pool(job: Job, changed: Collection[str]) -> None:
    for terms in job.terms_by_pool.values():
        terms.update({name: getattr(job, name) for name in changed if name in terms})
    for pool in job.pools:
        if not job.refusal_in(pool.pk):
            check_times(job.as_in(pool), pool.settings)


def _give_up_reservation(job: Job) -> None:
    """Drop a promise that was made for a shorter protection. Refuse if runs are already yielding for it."""
    if reservation := Reservation.objects.filter(job=job).first():
        if reservation.earmarked:
            raise Conflict(
                f"Other runs are already yielding to {job} as it is, and it starts by "
                f"{format_moment(reservation.promised_at)}. Extend it then, if it needs longer."
            )
        reservation.delete()


def _describe(job: Job, changed: Collection[str]) -> str:
    now = {
        "priority": f"a priority of {job.priority}",
        "slice_s": f"a slice of {format_duration(job.slice_s)}" if job.slice_s else "no slice",
        "time_limit_s": f"a time limit of {format_duration(job.time_limit_s)}"
        if job.time_limit_s
        else "no time limit",
        "funded": "funding" if job.funded else "spare GPUs only",
    }
    return f"It now asks for {' and '.join(now[name] for name in changed)}."


def _move(job: Job, old: Job.State, new: Job.State, action: str, actor: User) -> Job:
    if job.state != old:
        raise Conflict(f"{job} is {job.get_state_display().lower()}, not {old.label.lower()}.")
    change_state(job, new, actor=actor)
    audit.record(action, job, actor=actor)
    tell_owner(job, actor, f"put {job} {'on hold' if new == Job.State.HELD else 'back in line'}")
    return job
