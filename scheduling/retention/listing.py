"""Keeping one `JobFiles` for each ended job that has run, and reading them."""

from dataclasses import dataclass

from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery, Sum

from gpuportal.core.models import User
from gpuportal.core.services.retention import ROWS_PER_WRITE, delete_in_batches
from scheduling.models import Job, JobFiles, Run

MOST_NEW_AT_ONCE = 5000


@dataclass(frozen=True)
class Total:
    jobs: int
    size_bytes: int
    # Of those jobs, the ones that the size leaves out.
    unmeasured_jobs: int


def note_ended_jobs() -> None:
    delete_in_batches(JobFiles.objects.filter(Q(job__ended_at=None) | ~Q(ended_at=F("job__ended_at"))))
    new = _unsaved_files(Job.objects.filter(files=None).order_by("-id"))
    for start in range(0, len(new), ROWS_PER_WRITE):
        JobFiles.objects.bulk_create(new[start : start + ROWS_PER_WRITE], ignore_conflicts=True)


def files_of(job: Job) -> JobFiles | None:
    """None for a job that is open, or never ran. For one that has only just ended, it is not stored yet."""
    if job.is_open or not job.run_count:
        return None
    found = JobFiles.objects.current().filter(job=job)[:1] or _unsaved_files(Job.objects.filter(pk=job.pk))
    for files in found:
        files.job = job
        return files
    return None


def held_by(owner: User) -> QuerySet[JobFiles]:
    """Largest first."""
    held = JobFiles.objects.current().holding_something().filter(job__owner=owner)
    return held.order_by(F("size_bytes").desc(nulls_last=True), "-job_id")


def total_of(files: QuerySet[JobFiles]) -> Total:
    sums = files.aggregate(jobs=Count("id"), size=Sum("size_bytes", default=0), measured=Count("size_bytes"))
    return Total(sums["jobs"], int(sums["size"]), sums["jobs"] - sums["measured"])


def _unsaved_files(jobs: QuerySet[Job]) -> list[JobFiles]:
    last_run = Run.objects.filter(job=OuterRef("pk")).order_by("-number")
    ended = (
        jobs.exclude(ended_at=None)
        .filter(run_count__gt=0)
        .annotate(
            last_cluster=Subquery(last_run.values("cluster")[:1]),
            last_account=Subquery(last_run.values("unix_account")[:1]),
        )
    )
    rows = ended.values_list("pk", "ended_at", "last_cluster", "last_account")[:MOST_NEW_AT_ONCE]
    return [
        JobFiles(job_id=job_id, ended_at=ended_at, cluster_id=cluster_id, unix_account=account)
        for job_id, ended_at, cluster_id, account in rows
        if cluster_id and ended_at
    ]
