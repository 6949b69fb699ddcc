"""Keeping the portal's queue in step with the jobs that people submit to an engine directly."""

from collections.abc import Collection, Sequence
from datetime import datetime

from gpuportal.core.changes import assign
from gpuportal.core.errors import Refused
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import tell
from scheduling.backends.submissions import Submission
from scheduling.intake.adoption import Adopter, size_of, tell_if_hopeless
from scheduling.jobs.ending.endings import end_job
from scheduling.jobs.lifecycle import change_state
from scheduling.jobs.waiting_for import LIMIT_KINDS, WaitKind, WaitsFor
from scheduling.models import Cluster, Job, Run
from scheduling.selectors.snapshots import UNPLANNED_FIELDS

# Slurm's name for a running script (`$0`), and so the default name of a job sent with `sbatch $0`.
SPOOLED_SCRIPT = "slurm_script"


def take_in(
    cluster: Cluster, submissions: Sequence[Submission], now: datetime, *, unsettled: Collection[str] = ()
) -> dict[Submission, str]:
    """Sync jobs with the engine's queue. Return each refusal text that changed ("" clears one).

    The jobs with the `unsettled` ids do not count as cancelled, though the queue lacks them.
    """
    jobs = {job.submission_id: job for job in cluster.jobs.filter(in_engine=True).defer(*UNPLANNED_FIELDS)}
    arrivals = []
    for submission in submissions:
        if job := jobs.pop(submission.id, None):
            _follow(job, submission)
        elif not submission.is_running:
            arrivals.append(submission)
    if jobs:
        _part_with(cluster, list(jobs.values()), submissions, now, unsettled)

    # The engine starts even a refused job while it schedules alone.
    refusals = {each: "" for each in submissions if each.is_running and each.refusal}
    adopter = Adopter(cluster, arrivals)
    for submission in arrivals:
        reason = ""
        try:
            adopter.adopt(submission, now)
        except Refused as refusal:
            if adopter.queues.clusters_of(submission)[0] != cluster:
                continue  # the first of its clusters says why
            reason = str(refusal)
        if reason != submission.refusal:
            refusals[submission] = reason
    _tell_of_refusals(cluster, refusals)
    return refusals


def _follow(job: Job, submission: Submission) -> None:
    if not job.is_queued:
        return
    if submission.waits_for or job.wait_kind not in LIMIT_KINDS:  # those are engine_limits.py's to lift
        _set_waits_for(job, submission.waits_for)
    # An owner can resize a job while the engine schedules alone. Copy that, or it would exceed its plan.
    if not (submission.problem or submission.is_running):
        size = size_of(submission) | {"in_reservation": bool(submission.reservation)}
        job.save(update_fields=assign(job, size, allowed=size))


def _set_waits_for(job: Job, cause: WaitsFor | None) -> None:
    if job.waits_for != cause:
        job.waits_for = cause
        job.save(update_fields=Job.WAIT_FIELDS)
        tell_if_hopeless(job)


def _part_with(
    cluster: Cluster,
    jobs: Sequence[Job],
    submissions: Sequence[Submission],
    now: datetime,
    unsettled: Collection[str],
) -> None:
    """Update jobs that have left the engine's queue: resubmitted, about to be requeued, or cancelled."""
    just_ended = {run.job_id: run for run in cluster.runs.filter(needs_clean_up=True)}
    for job in jobs:
        run = just_ended.get(job.pk) if job.is_queued else None
        if run and (copy := _copy_of(job, run, submissions)):
            note = f"On its notice it submitted itself again, as {copy.id}, so it was not put back."
            change_state(job, Job.State.PREEMPTED, at=now, note=note, run=run)
            job.in_engine = False
            job.save(update_fields=["in_engine"])
        elif run:
            # It exited on its notice. The dispatcher is about to put it back.
            _set_waits_for(job, WaitsFor(WaitKind.REQUEUE))
        elif job.state != Job.State.RUNNING and job.submission_id not in unsettled:
            job.in_engine = False
            job.save(update_fields=["in_engine"])
            if job.is_queued:
                end_job(job, Job.State.CANCELLED, now, note=f"It was cancelled in {cluster}.")


def _copy_of(job: Job, run: Run, submissions: Sequence[Submission]) -> Submission | None:
    """Find a copy that the job submitted on its notice (`sbatch $0`). A requeue too would run it twice."""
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
