"""Keeping the portal's queue in step with the jobs that people submit to an engine directly."""

from collections.abc import Sequence
from datetime import datetime

from gpuportal.core.changes import assign
from gpuportal.core.errors import Refused
from gpuportal.core.models import Notification, User
from gpuportal.core.notifications import tell
from scheduling.backends.submissions import Submission
from scheduling.endings import end_job
from scheduling.models import Cluster, Job, Run
from scheduling.services.adoption import Adopter, size_of
from scheduling.snapshots import UNPLANNED_FIELDS

# What `$0` is called inside a job.
SPOOLED_SCRIPT = "slurm_script"


def take_in(cluster: Cluster, submissions: Sequence[Submission], now: datetime) -> dict[Submission, str]:
    """Return what the engine should now show as each refusal, where that has changed."""
    jobs = {job.submission_id: job for job in cluster.jobs.filter(in_engine=True).defer(*UNPLANNED_FIELDS)}
    arrivals = []
    for submission in submissions:
        if job := jobs.pop(submission.id, None):
            _follow(job, submission)
        elif not submission.is_running:
            arrivals.append(submission)
    if jobs:
        _part_with(cluster, list(jobs.values()), submissions, now)

    adopter, refusals = Adopter(cluster, arrivals), {}
    for submission in arrivals:
        reason = ""
        try:
            adopter.adopt(submission, now)
        except Refused as refusal:
            reason = str(refusal)
        if reason != submission.refusal:
            refusals[submission] = reason
    _tell_of_refusals(cluster, refusals)
    return refusals


def _follow(job: Job, submission: Submission) -> None:
    if not job.is_queued:
        return
    news: dict[str, object] = {"waits_for": submission.waits_for}
    # Its owner can change it while the engine schedules by itself, and must not get more than is planned.
    if not (submission.problem or submission.is_running) and submission.gpus != job.gpus:
        news |= size_of(submission)
    if changed := assign(job, news, allowed=news):
        job.save(update_fields=changed)


def _part_with(
    cluster: Cluster, jobs: Sequence[Job], submissions: Sequence[Submission], now: datetime
) -> None:
    """These are no longer in the engine's queue."""
    just_ended = {run.job_id: run for run in cluster.runs.filter(needs_clean_up=True)}
    for job in jobs:
        run = just_ended.get(job.pk) if job.is_queued else None
        if run and (copy := _copy_of(job, run, submissions)):
            job.in_engine, job.state, job.ended_at = False, Job.State.PREEMPTED, now
            job.note = f"On its notice it submitted itself again, as {copy.id}, so it was not put back."
            job.save(update_fields=["in_engine", "state", "ended_at", "note"])
        elif run:
            # It exited on its notice. The dispatcher is about to put it back.
            job.waits_for = f"It is being put back in the queue of {cluster}."
            job.save(update_fields=["waits_for"])
        elif job.state != Job.State.RUNNING:
            job.in_engine = False
            job.save(update_fields=["in_engine"])
            if job.is_queued:
                end_job(job, Job.State.CANCELLED, now, note=f"It was cancelled in {cluster}.")


def _copy_of(job: Job, run: Run, submissions: Sequence[Submission]) -> Submission | None:
    """Some scripts answer their signal with `sbatch $0`. Requeued as well, the work would run twice."""
    if not (run.noticed_at and run.ended_at):
        return None
    for each in submissions:
        is_alike = (each.unix_account, each.gpus) == (run.unix_account, job.gpus)
        is_alike = is_alike and each.name[:100] in (job.name, SPOOLED_SCRIPT)
        # A requeue counts as a new submission, so other preempted jobs of a sweep would look like copies.
        if is_alike and not each.has_run and run.noticed_at <= each.submitted_at <= run.ended_at:
            return each
    return None


def _tell_of_refusals(cluster: Cluster, refusals: dict[Submission, str]) -> None:
    once_for_an_array = {each.id.partition("_")[0]: each for each, reason in refusals.items() if reason}
    for job_id, submission in once_for_an_array.items():
        tell(
            User.objects.filter(unix_account=submission.unix_account),
            Notification.Kind.JOB_FAILED,
            f"Your job {job_id} in {cluster} was refused. {refusals[submission]}",
            key=f"refused-{cluster.pk}-{job_id}-{submission.submitted_at:%s}",
        )
