"""Asking for, and deciding, leave for a job to hold idle GPUs."""

from datetime import timedelta

from django.db import transaction

from budgets import permissions
from gpuportal.core import audit, clock
from gpuportal.core.changes import save_valid
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.lib.durations import DAY, format_duration
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import tell
from metrics.models import Exemption, Flag
from scheduling.models import Job
from scheduling.several_pools.locks import lock_pools_of

from .flagging import clear

LONGEST_S = 7 * DAY


def may_ask(user: User, job: Job) -> bool:
    return user.pk == job.owner_id and permissions.is_member(user, job.project)


def deciders_of(job: Job) -> list[User]:
    """Those who would decide a request of its owner's for hours, since it is their hours that idle."""
    assert job.project.parent is not None
    return permissions.Managers().deciding(job.project.parent, job.owner, child=job.project).people


def may_decide(user: User, job: Job) -> bool:
    """So may any other manager above, and on-call: a stop does not wait for one person to be back."""
    is_above = user.is_operator or permissions.oversees(user, job.project)
    return (is_above and user.pk != job.owner_id) or user in deciders_of(job)


@transaction.atomic
def ask_for_exemption(*, actor: User, job: Job, length_s: int, reason: str) -> Exemption:
    require(may_ask(actor, job), f"Only its owner can ask for an exemption for {job}.")
    lock_pools_of(job)
    job = Job.objects.get(pk=job.pk)
    if not job.is_open:
        raise Conflict(f"{job} has ended.")
    if job.exemptions.waiting().exists():
        raise Conflict(f"An exemption for {job} already waits for a decision.")
    if not 60 <= length_s <= LONGEST_S:
        raise Refused(f"An exemption lasts from 1m to {format_duration(LONGEST_S)}.", field="length_s")
    if not reason.strip():
        raise Refused("Say why its GPUs have to stay idle.", field="reason")

    exemption = Exemption(job=job, asked_by=actor, length_s=length_s, reason=reason.strip())
    save_valid(exemption)
    audit.record("exemption.ask", job, actor=actor, length_s=length_s, reason=exemption.reason)
    text = f"{actor} asks that {job} may hold idle GPUs for {format_duration(length_s)}: {exemption.reason}"
    tell(deciders_of(job), Notification.Kind.EXEMPTION, text, link=job.get_absolute_url())
    return exemption


@transaction.atomic
def decide_exemption(*, actor: User, exemption: Exemption, granted: bool) -> Exemption:
    job = exemption.job
    require(
        may_decide(actor, job),
        f"Only a manager of {job.project}, or on-call, can decide, and not for their own job.",
    )
    lock_pools_of(job)
    if not Exemption.objects.waiting().filter(pk=exemption.pk).exists():
        raise Conflict("This has already been decided, or its job has ended.")

    exemption.decided_by, exemption.decided_at = actor, clock.now()
    outcome = "refused"
    if granted:
        exemption.expires_at = exemption.decided_at + timedelta(seconds=exemption.length_s)
        outcome = f"granted, until {clock.format_moment(exemption.expires_at)},"
        clear(list(Flag.objects.raised().filter(run__job=job)))
    exemption.save()
    audit.record(
        "exemption.grant" if granted else "exemption.refuse",
        job,
        actor=actor,
        expires_at=exemption.expires_at,
    )
    text = f"{actor} {outcome} the exemption for {job}."
    tell([job.owner], Notification.Kind.EXEMPTION, text, link=job.get_absolute_url())
    return exemption
