"""Keeping the portal's queue in step with the jobs that people submit to an engine directly."""

from collections.abc import Sequence
from datetime import datetime

from gpuportal.core.changes import assign
from gpuportal.core.errors import Refused
from gpuportal.core.models import Notification, User
from gpuportal.core.notifications import tell
from scheduling.backends.submissions import Submission
from scheduling.endings import end_job
from scheduling.models import Cluster, Job
from scheduling.services.adoption import Adopter, size_of
from scheduling.snapshots import UNPLANNED_FIELDS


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
        _part_with(cluster, list(jobs.values()), now)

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


def _part_with(cluster: Cluster, jobs: Sequence[Job], now: datetime) -> None:
    """These are no longer in the engine's queue."""
    just_ended = set(cluster.runs.filter(needs_clean_up=True).values_list("job", flat=True))
    for job in jobs:
        if job.is_queued and job.pk in just_ended:
            # It exited on its notice. The dispatcher is about to put it back.
            job.waits_for = f"It is being put back in the queue of {cluster}."
            job.save(update_fields=["waits_for"])
        elif job.state != Job.State.RUNNING:
            job.in_engine = False
            job.save(update_fields=["in_engine"])
            if job.is_queued:
                end_job(job, Job.State.CANCELLED, now, note=f"It was cancelled in {cluster}.")


def _tell_of_refusals(cluster: Cluster, refusals: dict[Submission, str]) -> None:
    once_for_an_array = {each.id.partition("_")[0]: each for each, reason in refusals.items() if reason}
    for job_id, submission in once_for_an_array.items():
        tell(
            User.objects.filter(unix_account=submission.unix_account),
            Notification.Kind.JOB_FAILED,
            f"Your job {job_id} in {cluster} was refused. {refusals[submission]}",
            key=f"refused-{cluster.pk}-{job_id}-{submission.submitted_at:%s}",
        )
