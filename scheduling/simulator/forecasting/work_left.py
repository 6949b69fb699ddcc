"""The forecast's one guess: how soon each job is likely to be done, at the earliest."""

from math import ceil, sqrt

from scheduling.planner.snapshot import Job, JobId, Run, Snapshot

# Most jobs end within minutes, and the rest tend to go on for about as long as they already have.
# Twice that leaves room for the jobs that will arrive meanwhile, which a forecast cannot see.
LEAST_WORK_LEFT_S = 300
TIMES_ITS_AGE = 2
# Age says nothing of a run that has just begun, but its owner has said how long it needs. This part of that
# counts from the run's start, so that an estimate holds still while the run is young.
PART_OF_PROTECTION = 0.25


def guess_work_left(snapshot: Snapshot) -> dict[JobId, int]:
    """Time limits are not allowed for here: they end a run whatever work it has left."""
    now, longest_slice_s = snapshot.now, snapshot.settings.max_slice_s
    # A job waits for whichever runs end first, and the more there are, the sooner some of them do.
    crowd = sqrt(max(len(snapshot.runs), 1))

    def left(job: Job, *, age: int, ran_s: int) -> int:
        # Protection for days is most often a default, or a limit that was set to be safe.
        by_protection = PART_OF_PROTECTION * min(job.slice_s, longest_slice_s) / crowd - ran_s
        return ceil(max(TIMES_ITS_AGE * age / crowd, LEAST_WORK_LEFT_S / crowd, by_protection))

    return {job.id: left(job, age=_age_when_last_stopped(job), ran_s=0) for job in snapshot.waiting} | {
        run.job.id: left(run.job, age=_age_while_running(run, now), ran_s=now - run.started_at)
        for run in snapshot.runs
    }


# A snapshot does not list a job's earlier runs, so a job that has had any is aged from its submission.


def _age_when_last_stopped(job: Job) -> int:
    return 0 if job.requeued_at is None else job.requeued_at - job.queued_at


def _age_while_running(run: Run, now: int) -> int:
    return now - (run.started_at if run.job.requeued_at is None else run.job.queued_at)
