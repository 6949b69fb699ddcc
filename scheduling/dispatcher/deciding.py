"""Calling the planner, and finding the waiting job at fault if that raises an error."""

from bisect import bisect_left
from datetime import datetime

from budgets.models import Pool
from scheduling.models import Job
from scheduling.planner import plan
from scheduling.planner.decisions import Decisions
from scheduling.snapshots import take_snapshot

from .containing import DATABASE_IS_AWAY, back_off, report_error


def decide(pool: Pool, now: datetime) -> Decisions | None:
    """None if a job had to be taken out of the queue first. The next cycle then decides without it."""
    try:
        return plan(take_snapshot(pool, now))
    except DATABASE_IS_AWAY:
        raise
    except Exception as error:
        job = _job_at_fault(pool, now)
        if job is None:
            raise
        report_error(job, "plan", error)
        back_off(job, now)
        return None


def _job_at_fault(pool: Pool, now: datetime) -> Job | None:
    """The first with which planning fails, as the queue is let in by age."""

    def fails_up_to(job_id: int) -> bool:
        try:
            plan(take_snapshot(pool, now, newest_job=job_id))
        except DATABASE_IS_AWAY:
            raise
        except Exception:
            return True
        return False

    waiting = Job.objects.filter(pool=pool, state=Job.State.WAITING)
    ids = [0, *waiting.order_by("id").values_list("id", flat=True)]
    place = bisect_left(ids, True, key=fails_up_to)
    return waiting.get(pk=ids[place]) if 0 < place < len(ids) else None
