"""Slurm's job ids come round again, and the folder of an sbatch job is named after its id."""

from collections.abc import Sequence

from scheduling.connections import backend_of
from scheduling.models import Job, JobFiles, Run


def lost_folders(batch: Sequence[JobFiles]) -> dict[JobFiles, str]:
    """Those whose folder a later job has taken over, and why it must be left alone. All of one account."""
    adopted = [files for files in batch if files.job.submission_id]
    if not adopted:
        return {}
    namesakes = Job.objects.filter(submission_id__in={files.job.submission_id for files in adopted})
    runs = Run.objects.filter(job__in=namesakes, unix_account=adopted[0].unix_account)
    folders = {
        run.job: backend_of(run.cluster).folder_of(run.ref) for run in runs.select_related("job", "cluster")
    }
    # The one that is still open, or else ended last.
    by_end = sorted(folders, key=lambda job: (job.is_open, job.ended_at or job.submitted_at, job.pk))
    users = {folders[job]: job for job in by_end}
    return {
        files: (
            f"Slurm has given its id to {user}, whose folder this now is. "
            "Its own checkpoints are there as checkpoints-until-…, for you to delete."
        )
        for files in adopted
        if (user := users[folders[files.job]]) != files.job
    }
