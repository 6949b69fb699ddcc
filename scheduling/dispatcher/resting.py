"""Skipping cycles that would change nothing.

After a full cycle that changed nothing, a pool rests. Only three things can give the next cycle work: a
new version of the pool, a different answer from a cluster, or time.
"""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import datetime

from budgets.accounting.funds import load_funds
from budgets.models import Pool
from gpuportal.core.clock import from_seconds, to_seconds
from scheduling.backends.local.supervisor.processes import boot_id
from scheduling.jobs.ending.lost_work import warning_due_at
from scheduling.models import Dispatcher, Job, Maintenance, Plan
from scheduling.planner.decisions import Decisions
from scheduling.selectors.rows import live_run_rows
from scheduling.selectors.snapshots import AVOIDANCE

from .clock_steps import SMALLEST_STEP_S, ClockReading
from .observing import ClusterReport, note_answers
from .offers.following import ANSWER_WITHIN
from .settling.runs import LOOKED_AT, LOOKED_AT_OF_JOB, start_overdue_at, time_limit_at

# A full cycle runs at the start of each minute. It catches the drift of standings, and every midnight, at
# which allocations and weights begin and end.
FULL_CYCLE_EVERY_S = 60


def digest_of(version: int, cluster_reports: Sequence[ClusterReport]) -> str:
    """Stands for all that a cycle depends on, apart from time."""
    answers = [(each.cluster.pk, each.observation, each.error) for each in cluster_reports]
    return hashlib.sha256(repr((version, answers)).encode()).hexdigest()


def go_on_resting(
    pool_id: int, digest: str, cluster_reports: Sequence[ClusterReport], asked_at: datetime
) -> bool:
    """If nothing is new and nothing is due, note that the plan was still current at `asked_at`.

    That is when the version was read. A job that arrived since has not been seen.
    """
    reading = ClockReading.take()
    is_resting = Dispatcher.objects.filter(
        pool=pool_id,
        rests_on=digest,
        rests_until__gt=reading.now,
        pool__plan__made_at__lte=asked_at,
        boot_id=boot_id(),
        booted_at__gt=reading.booted_at - SMALLEST_STEP_S,
        booted_at__lt=reading.booted_at + SMALLEST_STEP_S,
    ).exists()
    if is_resting:
        note_answers(cluster_reports)
        Plan.objects.filter(pool=pool_id).update(made_at=asked_at)
    return is_resting


def rest(pool: Pool, digest: str, decisions: Decisions, now: datetime) -> None:
    """Call this after a full cycle at `now` that changed nothing."""
    until = min(moment for moment in _due_times(pool, decisions, now) if moment and moment > now)
    Dispatcher.objects.filter(pool=pool).update(rests_on=digest, rests_until=until)


def end_rest(pool_id: int) -> None:
    Dispatcher.objects.filter(pool=pool_id).exclude(rests_until=None).update(rests_until=None)


def _due_times(pool: Pool, decisions: Decisions, now: datetime) -> Iterator[datetime | None]:
    """The moments at which time alone can give a cycle work. Some may be past."""
    yield from_seconds((to_seconds(now) // FULL_CYCLE_EVERY_S + 1) * FULL_CYCLE_EVERY_S)
    if decisions.wake_at is not None:
        yield from_seconds(decisions.wake_at)
    for project_funds in load_funds(pool, now).values():
        yield from map(from_seconds, project_funds.moments_of_change())
    for window in Maintenance.objects.not_over().filter(pool=pool).values_list("starts_at", "ends_at"):
        yield from window

    waiting = Job.objects.filter(Job.not_blocked(), Job.naming(pool.pk), state=Job.State.WAITING)
    times = waiting.exclude(not_before=None, requeued_at=None, offer=None)
    for not_before, requeued_at, offered_at in times.values_list(
        "not_before", "requeued_at", "offer__made_at"
    ):
        yield from (
            not_before,
            requeued_at and requeued_at + AVOIDANCE,
            offered_at and offered_at + ANSWER_WITHIN,
        )

    for run in live_run_rows(pool.pk, LOOKED_AT, of_job=LOOKED_AT_OF_JOB):
        yield from (run.slice_ends_at, run.kill_at, warning_due_at(run), time_limit_at(run))
        if not run.launched:
            yield start_overdue_at(run, pool.settings)
