"""The forecast's one guess: how much longer each job will run."""

from statistics import median_low

from scheduling.planner.snapshot import Job, JobId, Snapshot


def guess_work_left(snapshot: Snapshot) -> dict[JobId, int]:
    """A job runs for its slice, and one that has run longer goes on for as long again."""
    jobs = [*snapshot.waiting, *(run.job for run in snapshot.runs)]
    usual_slice_s = median_low(
        [job.slice_s for job in jobs if job.slice_s] or [snapshot.settings.max_slice_s]
    )

    def slice_of(job: Job) -> int:
        return job.slice_s or usual_slice_s

    work_left = {job.id: slice_of(job) for job in snapshot.waiting}
    for run in snapshot.runs:
        age = snapshot.now - run.started_at
        work_left[run.job.id] = max(age, slice_of(run.job) - age)
    return work_left
