"""When a retention ends, and the warning that must come before checkpoints are deleted unasked."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.template.defaultfilters import filesizeformat, pluralize
from django.urls import reverse
from django.utils import formats, timezone

from gpuportal.core import clock
from gpuportal.core.models import Notification, SiteSettings, User
from gpuportal.core.services.notifications import tell
from gpuportal.core.services.retention import cutoff, in_batches, kept_until
from scheduling.dependencies.outputs import still_needed
from scheduling.jobs.variables import erase_variables
from scheduling.models import JobFiles

from .listing import total_of

WARNING_DAYS = 14
# Someone who is warned of one job is warned of the next week's too, so that a week's jobs make one mail.
WARNED_TOGETHER_DAYS = 21


def logs_kept_until(site: SiteSettings, files: JobFiles) -> datetime | None:
    if files.logs_removed_at or files.job.submission_id:
        return None
    return kept_until(site, site.keep_logs_days, files.ended_at)


def checkpoints_kept_until(site: SiteSettings, files: JobFiles) -> datetime | None:
    until = kept_until(site, site.keep_checkpoints_days, files.ended_at)
    if until is None or files.state != "kept" or files.size_bytes == 0:
        return None
    return max(until, (files.warned_at or clock.now()) + timedelta(days=WARNING_DAYS))


def checkpoints_expire(site: SiteSettings, *, within_days: int = 0) -> Q:
    days = site.keep_checkpoints_days
    ended_by = cutoff(site, None if days is None else days - within_days)
    return Q(ended_at__lte=ended_by) & ~Q(job__in=still_needed()) if ended_by else Q(pk__in=[])


def checkpoints_may_go(site: SiteSettings) -> Q:
    was_warned = Q(warned_at__lte=clock.now() - timedelta(days=WARNING_DAYS))
    return Q(deletion_asked_at__isnull=False) | (checkpoints_expire(site) & was_warned)


def erase_old_variables() -> None:
    site = SiteSettings.load()
    if ended_before := cutoff(site, site.keep_variables_days):
        erase_variables(ended_before=ended_before)


def warn_of_deletions() -> None:
    site = SiteSettings.load()
    kept = JobFiles.objects.current().holding_something().filter(deletion_asked_at=None)
    is_near = checkpoints_expire(site, within_days=WARNED_TOGETHER_DAYS)
    # A warning lapses if the retention is lifted or lengthened, so that a later one is announced afresh.
    in_batches(kept.exclude(warned_at=None).exclude(is_near), lambda batch: batch.update(warned_at=None))

    unwarned = kept.filter(warned_at=None)
    due = unwarned.filter(checkpoints_expire(site, within_days=WARNING_DAYS))
    for owner in User.objects.filter(pk__in=due.values("job__owner")):
        theirs = unwarned.filter(is_near, job__owner=owner)
        _warn(site, owner, theirs)
        in_batches(theirs, lambda batch: batch.update(warned_at=clock.now()))


def _warn(site: SiteSettings, owner: User, files: QuerySet[JobFiles]) -> None:
    total, today = total_of(files), timezone.localdate()
    size = "" if total.unmeasured_jobs else f" ({filesizeformat(total.size_bytes)})"
    text = (
        f"The checkpoints and working files of {total.jobs:,} ended job{pluralize(total.jobs)} of "
        f"{'yours' if owner.is_active else owner}{size} will be deleted from "
        f"{formats.date_format(today + timedelta(days=WARNING_DAYS))} on, because this portal keeps them for "
        f"{site.keep_checkpoints_days} days. Copy what is still needed elsewhere."
    )
    # Someone who has left is told nothing.
    people = [owner] if owner.is_active else User.objects.filter(is_superuser=True)
    link = reverse("job-files") if owner.is_active else f"{reverse('ended-jobs')}?owner={owner.username}"
    with transaction.atomic():
        tell(people, Notification.Kind.FILES_EXPIRING, text, link=link, key=f"expiring-{owner.pk}-{today}")
