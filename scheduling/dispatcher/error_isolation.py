"""An error over one job or one cluster, even a bug, must not stop the rest of the pool."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db import InterfaceError, OperationalError, transaction
from django.utils import timezone

from gpuportal.core.models import Notification
from gpuportal.core.services.notifications import tell
from scheduling.jobs.lifecycle import change_state
from scheduling.models import Cluster, Job, Run
from scheduling.monitoring.alerts import alert

logger = logging.getLogger(__name__)

# These mean that the database is down, not that one job is at fault, so they end the whole cycle.
DATABASE_IS_AWAY = (OperationalError, InterfaceError)
BACKOFF = timedelta(minutes=10)


@contextmanager
def isolating_errors(
    subject: Job | Run | Cluster, step: str, *, instead: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """On an error, undo what the block stored, alert on-call, call `instead`, and carry on."""
    try:
        with transaction.atomic():
            yield
    except DATABASE_IS_AWAY:
        raise
    except Exception as error:
        subject.refresh_from_db()
        report_error(subject, step, error)
        instead()


def report_error(subject: Job | Run | Cluster, step: str, error: Exception) -> None:
    logger.error("Cannot %s %s", step, subject, exc_info=error)
    # The alert names only the error's type, since its message may quote a job's secrets.
    kind = type(error).__name__
    text = f"The dispatcher could not {step} {subject}, and carries on without it. Its log has the {kind}."
    page = subject.job if isinstance(subject, Run) else subject
    # One bug can strike every job in every cycle, so the same trouble is told once a day.
    alert(text, link=page.get_absolute_url(), key=f"error-{timezone.localdate()}-{step}-{kind}"[:100])


def back_off(job: Job, now: datetime) -> None:
    """Retry the job later, or hold it after a few tries, since each try may preempt other runs."""
    job.failed_starts += 1
    note = "The portal met an error in starting it. On-call has been told."
    if job.failed_starts < job.pool.settings.start_attempts:
        job.note, job.not_before = note, now + BACKOFF
        job.save(update_fields=["failed_starts", "note", "not_before"])
    else:
        _put_on_hold(job, note)


def end_plainly(run: Run, ended_at: datetime) -> None:
    """The fallback if `end_run` raises: free the GPUs, and hold the job for its owner to decide."""
    run.ended_at, run.needs_clean_up = ended_at, True
    run.outcome, run.error = Run.Outcome.FAILED, "The portal met an error in ending it."
    run.save()
    run.holdings.update(released=True)
    run.job.refresh_from_db()
    _put_on_hold(run.job, f"The portal met an error in ending run {run.number}. On-call has been told.", run)


def _put_on_hold(job: Job, note: str, run: Run | None = None) -> None:
    change_state(job, Job.State.HELD, note=note, run=run)
    job.failed_starts = 0
    job.save(update_fields=["failed_starts"])
    text = f"{job} is on hold. {job.note}"
    tell(
        [job.owner],
        Notification.Kind.JOB_FAILED,
        text,
        link=job.get_absolute_url(),
    )
