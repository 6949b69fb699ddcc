"""Runs that are lost on their own word that their node shut down, which the engine has not confirmed.

A job can signal every process that it may, or write its own result. So that word is taken only so often.
"""

from datetime import UTC, timedelta

from django.db.models import Q
from django.db.models.functions import TruncHour

from scheduling.models import Run

MOST_IN_A_ROW = 3
# One shutdown can end many runs, so all that end in one hour of the clock count once.
MOST_REFUNDED_HOURS = 3
REFUND_PERIOD = timedelta(days=30)
ON_HOLD = (
    f"All of its processes were sent SIGTERM in {MOST_IN_A_ROW} runs in a row. If it does that itself as it "
    "ends, have it write its done file first. Otherwise release it."
)
# Any other lost run has no exit code, or had a fault of its hardware.
_UNCONFIRMED = Q(outcome=Run.Outcome.LOST, exit_code__isnull=False, had_fault=False)


def is_unconfirmed(run: Run) -> bool:
    return run.outcome == Run.Outcome.LOST and run.exit_code is not None and not run.had_fault


def explanation(run: Run) -> str:
    text = "All of its processes were sent SIGTERM, as when a node shuts down."
    if is_past_refunds(run):
        text += (
            f" It is not refunded: the cluster does not confirm that, and its owner's runs have ended so "
            f"{MOST_REFUNDED_HOURS} times in {REFUND_PERIOD.days} days."
        )
    return text


def is_past_refunds(run: Run) -> bool:
    if not (is_unconfirmed(run) and run.ended_at):
        return False
    this_hour = run.ended_at.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    earlier = Run.objects.filter(
        _UNCONFIRMED,
        job__owner=run.job.owner_id,
        ended_at__gte=this_hour - REFUND_PERIOD,
        ended_at__lt=this_hour,
    )
    hours = earlier.order_by().values(hour=TruncHour("ended_at", tzinfo=UTC)).distinct()
    return hours.count() >= MOST_REFUNDED_HOURS


def keeps_happening(run: Run) -> bool:
    """Call it once the run is saved."""
    last_few = run.job.runs.filter(_UNCONFIRMED, number__gt=run.number - MOST_IN_A_ROW)
    return is_unconfirmed(run) and last_few.count() == MOST_IN_A_ROW
