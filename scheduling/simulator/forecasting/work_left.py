"""The forecast's one guess: how much longer each job will run."""

from scheduling.planner.snapshot import Job, JobId, Run, Snapshot

# Most jobs end within minutes, and the rest tend to go on for about as long as they already have.
# Twice that leaves room for the jobs that will arrive meanwhile, which a forecast cannot see.
LEAST_WORK_LEFT_S = 300
TIMES_ITS_AGE = 2


def guess_work_left(snapshot: Snapshot) -> dict[JobId, int]:
    ages = {job.id: _age_when_last_stopped(job) for job in snapshot.waiting}
    ages |= {run.job.id: _age_while_running(run, snapshot.now) for run in snapshot.runs}
    return {job_id: max(TIMES_ITS_AGE * age, LEAST_WORK_LEFT_S) for job_id, age in ages.items()}


# A snapshot does not list a job's earlier runs, so a job that has had any is aged from its submission.


def _age_when_last_stopped(job: Job) -> int:
    return 0 if job.requeued_at is None else job.requeued_at - job.queued_at


def _age_while_running(run: Run, now: int) -> int:
    return now - (run.started_at if run.job.requeued_at is None else run.job.queued_at)
