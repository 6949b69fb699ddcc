"""Removing stored differences and snapshots. A version's commit, and what each run found, stay."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet, Sum

from gpuportal import limits
from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.models import SiteSettings, User
from gpuportal.core.services.retention import cutoff, delete_in_batches, in_batches
from scheduling.models import CodeContents, CodeVersion, Job

# A version is sent before its job, which must find it whole.
AWAITS_ITS_JOB = timedelta(minutes=10)
UNUSED_KEPT = timedelta(days=1)


def remove_old_code() -> None:
    """A version's contents are kept as long as the logs of the last job that had it."""
    its_jobs = Job.objects.filter(code_version=OuterRef("pk"))
    delete_in_batches(CodeVersion.objects.filter(~Exists(its_jobs), sent_at__lt=clock.now() - UNUSED_KEPT))
    site = SiteSettings.load()
    if ended_by := cutoff(site, site.keep_logs_days):
        in_batches(_removable().filter(~Exists(its_jobs.filter(ended_at__gt=ended_by))), _remove_contents)


def make_room(owner: User, needed_bytes: int) -> None:
    """The oldest that no open job has go first. Hold the owner's lock."""
    stored = owner.code_versions.aggregate(total=Sum("stored_bytes", default=0))["total"]
    if (lacking := stored + needed_bytes - limits.STORED_CODE_BYTES) <= 0:
        return
    for pk, size in _removable().filter(owner=owner).order_by("sent_at").values_list("pk", "stored_bytes"):
        _remove_contents(CodeVersion.objects.filter(pk=pk))
        if (lacking := lacking - size) <= 0:
            return
    raise Refused(
        f"The portal keeps {limits.format_bytes(limits.STORED_CODE_BYTES)} of code for one person, and your "
        "open and latest jobs need all of yours. Wait for some to end, or cancel them."
    )


def _removable() -> QuerySet[CodeVersion]:
    open_jobs = Job.objects.filter(code_version=OuterRef("pk"), ended_at=None)
    is_stale = {"stored_bytes__gt": 0, "sent_at__lt": clock.now() - AWAITS_ITS_JOB}
    return CodeVersion.objects.filter(~Exists(open_jobs), **is_stale)


@transaction.atomic
def _remove_contents(versions: QuerySet[CodeVersion]) -> None:
    ids = list(versions.select_for_update(no_key=True).values_list("pk", flat=True))
    CodeContents.objects.filter(version__in=ids).delete()
    CodeVersion.objects.filter(pk__in=ids).update(stored_bytes=0)
