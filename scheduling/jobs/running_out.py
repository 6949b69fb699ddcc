"""Warns when a budget will run out under an uninterrupted job, which needs only `covered_s` to start."""

from datetime import datetime, timedelta

from django.db import transaction

from budgets.accounting.funds import ProjectFunds, load_funds
from budgets.models import Pool
from gpuportal.core import clock
from gpuportal.core.lib.durations import format_duration
from gpuportal.core.models import Notification
from gpuportal.core.services.notifications import tell
from scheduling.bookings import job_warnings
from scheduling.bookings.prospects import Prospects, prospect_of
from scheduling.cpu_jobs.terms import borrowing_warning
from scheduling.models import Job, JobEvent, Run

from .funded_pools import pools_that_fund, wrong_pool_warning
from .lifecycle import record_event

# A warning comes this long ahead, nearest first. The earlier one leaves time for a manager to decide.
WARNINGS_AHEAD = (timedelta(hours=2), timedelta(days=1))
THEN = "It then runs as spare, and can be preempted."


def budget_warning(job: Job, *, copies: int = 1) -> str:
    """A warning if the budget will not last for this new job, or for `copies` of it. Otherwise ""."""
    if not (job.pool_list_id and job.funded and (funding := pools_that_fund(job))):
        return warning_in_pool(job, copies=copies)
    if lacking := [pool.name for pool in job.pools if pool not in funding and not job.refusal_in(pool.pk)]:
        return (
            f"{job.project} has too few free hours in {' and '.join(lacking)}, "
            f"so it waits for {' or '.join(pool.name for pool in funding)}."
        )
    # It may take any of them, and the copies may spread over all.
    warnings = [warning_in_pool(job.as_in(pool), copies=-(-copies // len(funding))) for pool in funding]
    return next((f"In {pool}: {each}" for pool, each in zip(funding, warnings, strict=True) if each), "")


def warning_in_pool(job: Job, project_funds: ProjectFunds | None = None, *, copies: int = 1) -> str:
    """A CPU job needs no budget, and is warned instead if it can be preempted for its size."""
    if warning := wrong_pool_warning(job) if job.gpus else borrowing_warning(job):
        return warning
    protection = job.protection
    if not (job.funded and protection.is_uninterrupted):
        return ""
    project_funds = project_funds or load_funds(job.pool, clock.now(), project=job.project)[job.project_id]
    can_pay, prospect = job.set_aside <= project_funds.free_balance, prospect_of(job)
    if prospect and prospect.takes_it_now and copies * job.gpus <= prospect.room:
        return job_warnings.warning_before_start(job, prospect.booking, can_pay=can_pay)
    if prospect and prospect.fits and not can_pay:
        return job_warnings.warning_outside(job, prospect)
    if not can_pay:
        return (
            f"{job.project} has too few free hours in {job.pool}, so it runs as spare and can be preempted."
        )
    lasts_s = project_funds.lasts_s(within_s=protection.seconds, more_gpus=copies * job.gpus)
    if lasts_s is None:
        return ""
    if prospect and copies == 1 and prospect.pays_at(clock.now() + timedelta(seconds=lasts_s)):
        return job_warnings.warning_before_start(job, prospect.booking, can_pay=False)
    lasts, protected = (format_duration(each, most_units=2) for each in (lasts_s, protection.seconds))
    subject = "these jobs" if copies > 1 else "this job"
    return f"With {subject} running, the hours of {job.project} last for {lasts} of its {protected}. {THEN}"


def warn_at_submission(job: Job) -> None:
    """Send the budget warning as a notification, since a job submitted to an engine gets no reply."""
    if warning := budget_warning(job):
        key = f"short-budget-{job.pool_id}-{job.project_id}-{clock.now():%Y%m%d}"
        tell(
            [job.owner],
            Notification.Kind.JOB_AT_RISK,
            f"{job}: {warning}",
            link=job.get_absolute_url(),
            key=key,
        )


@transaction.atomic
def warn_of_running_out(pool: Pool) -> None:
    now = clock.now()
    runs = Run.objects.live().filter(cluster__pool=pool, funded=True, kill_at=None, slice_ends_at__gt=now)
    if not (
        uninterrupted := list(
            runs.exclude(protection_s=None).select_related("job__owner", "job__project", "booking")
        )
    ):
        return
    within_s = int(WARNINGS_AHEAD[-1].total_seconds())
    lasts_s = {
        project: project_funds.lasts_s(within_s=within_s)
        for project, project_funds in load_funds(pool, now).items()
    }
    prospects = Prospects({run.job.project_id for run in uninterrupted})
    for run in uninterrupted:
        if run.booking:
            job_warnings.tell_if_due(run, run.booking, now)
        elif (seconds := lasts_s.get(run.job.project_id)) is not None:
            runs_out_at, prospect = now + timedelta(seconds=seconds), prospects.of(run.job, pool.pk)
            if not (prospect and prospect.pays_at(runs_out_at)):
                _warn(run, pool, now, runs_out_at=runs_out_at)


def _warn(run: Run, pool: Pool, now: datetime, *, runs_out_at: datetime) -> None:
    ahead = next(ahead for ahead in WARNINGS_AHEAD if runs_out_at <= now + ahead)
    ahead_s, job = int(ahead.total_seconds()), run.job
    if runs_out_at >= run.slice_ends_at or 0 < run.warned_ahead_s <= ahead_s:
        return
    Run.objects.filter(pk=run.pk).update(warned_ahead_s=ahead_s)
    moment = clock.format_moment(runs_out_at)
    note = f"At its present pace, {job.project} runs out of hours in {pool} at {moment}."
    record_event(job, JobEvent.Kind.WARNING, f"{note} {THEN}", run=run)
    # One message a day covers all of a person's jobs in the project.
    key = f"running-out-{pool.pk}-{job.project_id}-{ahead_s}-{now:%Y%m%d}"
    text = f"{note} {job} may not have ended by then. {THEN}"
    tell([job.owner], Notification.Kind.JOB_AT_RISK, text, link=job.get_absolute_url(), key=key)
