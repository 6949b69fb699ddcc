"""Warns an uninterrupted job of the time that its booking does not cover."""

from datetime import datetime, timedelta

from budgets.models import Booking
from gpuportal.core import clock
from gpuportal.core.clock import format_moment
from gpuportal.core.models import Notification
from gpuportal.core.services.notifications import tell
from scheduling.jobs.protection import limit_left_s
from scheduling.models import Job, Run

from .prospects import Prospect

WARNING_AHEAD = timedelta(hours=2)
ENDS = "Its protection ends then, and it can be preempted."
MAY_END = "From then on it is charged, and its protection may end."


def warning_before_start(job: Job, booking: Booking, *, can_pay: bool) -> str:
    """For an uninterrupted job that the booking will take."""
    booking = booking.last_in_a_row
    if clock.now() + timedelta(seconds=job.protection.seconds) <= booking.ends_at:
        return ""
    return f"{_ends_early(job, booking)} {MAY_END if can_pay else ENDS}"


def warning_outside(job: Job, prospect: Prospect) -> str:
    """For a job that only a booking can pay for, and that has to wait for it."""
    booking = prospect.booking
    when = "has room" if prospect.is_open else f"starts at {format_moment(booking.starts_at)}"
    return (
        f"{booking} pays for it once it {when}. Before that it can only borrow idle GPUs, unprotected, "
        f"since {job.project} has no hours to spend in {job.pool}."
    )


def end_warning(run: Run) -> str:
    """For a live run, if it is uninterrupted and may go on after its booking."""
    if not (run.booking and run.protection_s):
        return ""
    lasts_s, last = limit_left_s(run.job) or run.protection_s, run.booking.last_in_a_row
    if run.started_at + timedelta(seconds=lasts_s) <= last.ends_at:
        return ""
    then = ENDS if run.slice_ends_at <= last.ends_at else "From then on it is protected while its hours last."
    return f"{_ends_early(run.job, last)} {then}"


def tell_if_due(run: Run, booking: Booking, now: datetime) -> None:
    """One message covers all of a person's jobs in the booking, unless its end moves."""
    is_near = now < booking.ends_at <= now + WARNING_AHEAD
    if is_near and booking.last_in_a_row == booking and (warning := end_warning(run)):
        key = f"booking-ends-{booking.pk}-{clock.to_seconds(booking.ends_at)}"
        text, link = f"{run.job}: {warning}", run.job.get_absolute_url()
        tell([run.job.owner], Notification.Kind.JOB_AT_RISK, text, link=link, key=key)


def _ends_early(job: Job, booking: Booking) -> str:
    before = "before this job’s time limit" if limit_left_s(job) else "and this job has no time limit"
    return f"{booking} ends at {format_moment(booking.ends_at)}, {before}."
