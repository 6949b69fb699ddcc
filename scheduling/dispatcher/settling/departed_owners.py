"""Nobody goes on spending a project's hours after leaving it. A running slice is still honoured.

A person can come back, so their jobs are put on hold. An archived project cannot, so its jobs are cancelled.
"""

from collections import defaultdict
from datetime import datetime

from django.db.models import Exists, OuterRef, Q

from budgets import permissions
from budgets.models import Membership, Pool
from gpuportal.core.models import Notification
from gpuportal.core.services.notifications import tell
from scheduling.dispatcher.error_isolation import isolating_errors
from scheduling.jobs.ending.endings import end_job
from scheduling.jobs.leavers import why_owner_is_gone
from scheduling.jobs.lifecycle import change_state, give_notice
from scheduling.models import Job, Run
from scheduling.selectors.snapshots import UNPLANNED_FIELDS

ARCHIVED = "Its project was archived."


def stop_jobs_of_departed_owners(pool: Pool, now: datetime) -> None:
    is_member = Exists(Membership.objects.filter(account=OuterRef("project"), user=OuterRef("owner")))
    has_left = (Q(owner__is_active=False) | ~is_member) & ~Q(state=Job.State.HELD)
    # Any of a job's pools might start it, but only one runs it.
    is_here = Job.naming(pool.pk) & (Q(pool=pool) | Q(state__in=Job.QUEUED))
    orphans = Job.objects.filter(
        has_left | Q(project__archived_at__isnull=False), is_here, state__in=Job.OPEN
    )
    # Blocked jobs are not read for this. They are found with any other, or once they are unblocked.
    if not orphans.filter(Job.not_blocked()).exists():
        return
    waiting: dict[tuple[int, int], list[Job]] = defaultdict(list)
    for job in orphans.select_related("owner", "project").defer(*UNPLANNED_FIELDS).order_by("id"):
        if job.is_queued and not job.project.archived_at:
            waiting[job.owner_id, job.project_id].append(job)
        else:
            with isolating_errors(job, "stop"):
                _stop(job, now)
    for jobs in waiting.values():
        with isolating_errors(jobs[0], "hold"):
            _hold(jobs, now)


def _stop(job: Job, now: datetime) -> None:
    if job.is_queued:
        end_job(job, Job.State.CANCELLED, now, note=ARCHIVED)
    elif not (run := job.runs.live().filter(slice_ends_at__lte=now).first()):
        return
    elif job.project.archived_at:
        if Run.Stop.CANCEL not in run.stops:
            job.note = ARCHIVED
            job.save(update_fields=["note"])
            give_notice(run, Run.Stop.CANCEL, note=ARCHIVED)
    elif not run.stop:
        # The run saves and is requeued as after any preemption. Its job is put on hold once it is queued.
        run.error = why_owner_is_gone(job.owner, job.project)
        give_notice(run, Run.Stop.OWNER_GONE, note=run.error)


def _hold(jobs: list[Job], now: datetime) -> None:
    """Put jobs that share one owner and project on hold, and tell the owner and the managers."""
    first, (owner, project) = jobs[0], (jobs[0].owner, jobs[0].project)
    reason = why_owner_is_gone(owner, project)
    change_state(jobs, Job.State.HELD, at=now, note=reason)
    text = (
        f"{first} is put on hold, like every job of {owner} in {project}. {reason} "
        "They keep their places and checkpoints, until they are released or a manager cancels them."
    )
    managers = permissions.Managers().deciding(project, owner).people
    key = f"owner-gone-{owner.pk}-{project.pk}-{now:%Y%m%d}"
    tell([owner, *managers], Notification.Kind.JOB_CHANGED, text, link=first.get_absolute_url(), key=key)
