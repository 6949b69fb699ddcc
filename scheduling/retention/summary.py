"""What a page or the API says of an ended job's files."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import F

from gpuportal.core.models import SiteSettings
from scheduling.connections import backend_of
from scheduling.dependencies.outputs import still_needed
from scheduling.models import Job, JobFiles, Run

from .expiry import checkpoints_kept_until, logs_kept_until
from .listing import files_of


@dataclass(frozen=True)
class FilesSummary:
    files: JobFiles
    folder: str
    # None if nothing deletes them unasked.
    kept_until: datetime | None
    logs_kept_until: datetime | None

    @property
    def logs_removed_at(self) -> datetime | None:
        """An sbatch job's output is its owner's own file, which stays."""
        return None if self.files.job.submission_id else self.files.logs_removed_at

    @property
    def can_be_deleted(self) -> bool:
        files = self.files
        return bool(files.problem) or (files.state == "kept" and files.size_bytes != 0)


def summary_of(job: Job) -> FilesSummary | None:
    return summaries_of([files])[0] if (files := files_of(job)) else None


def summaries_of(rows: Sequence[JobFiles]) -> list[FilesSummary]:
    site = SiteSettings.load()
    last_runs = Run.objects.filter(job__in=[files.job_id for files in rows], number=F("job__run_count"))
    folders = {
        run.job_id: backend_of(run.cluster).folder_of(run.ref)
        for run in last_runs.select_related("job", "cluster")
    }
    needed = set(still_needed().filter(pk__in=folders).values_list("id", flat=True))
    return [
        FilesSummary(
            files,
            folders.get(files.job_id, ""),
            None if files.job_id in needed else checkpoints_kept_until(site, files),
            logs_kept_until(site, files),
        )
        for files in rows
    ]
