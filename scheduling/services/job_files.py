"""Deleting the checkpoints and working files of ended jobs."""

from collections.abc import Sequence

from django.db import transaction

from gpuportal.core import audit, clock
from gpuportal.core.background import run_after_commit
from gpuportal.core.errors import Conflict, require
from gpuportal.core.models import User
from scheduling.dependencies.outputs import still_needed
from scheduling.models import Job, JobFiles
from scheduling.retention.listing import files_of


def files_to_delete(actor: User, job: Job) -> JobFiles:
    require(actor.pk == job.owner_id, f"Only its owner can delete the files of {job}.")
    if job.is_open:
        raise Conflict(f"{job} has not ended, and may still need its files.")
    if still_needed().filter(pk=job.pk).exists():
        raise Conflict(f"A job that comes after {job} has not ended, and may still need its files.")
    if (files := files_of(job)) is None:
        raise Conflict(f"{job} never ran, so it has no files.")
    return files


@transaction.atomic
def delete_files(*, actor: User, jobs: Sequence[Job]) -> list[JobFiles]:
    """Mark the files of all these jobs for deletion, or of none if one is refused. A worker deletes them."""
    locked = Job.objects.select_for_update(no_key=True).filter(pk__in=[job.pk for job in jobs])
    asked = []
    for job in locked.order_by("pk"):
        files = files_to_delete(actor, job)
        if not files.pk:
            JobFiles.objects.filter(job=job).exclude(ended_at=files.ended_at).delete()
            JobFiles.objects.bulk_create([files], ignore_conflicts=True)
        stored = JobFiles.objects.filter(job=job)
        if stored.filter(deleted_at=None, deletion_asked_at=None).update(deletion_asked_at=clock.now()):
            audit.record("job.delete_files", job, actor=actor, size_bytes=files.size_bytes)
        # Asking again tries again at once.
        stored.update(problem="", retry_at=None)
        asked.append(stored.get())
    run_after_commit("scheduling.tidy_files")
    return asked
