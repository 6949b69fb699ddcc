"""Calling the planner, and finding the job at fault if that raises an error.

Jobs are validated when they are submitted. This is for a bug in the planner, which must not stop a pool.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import datetime

from budgets.models import Pool
from scheduling.explanations.obstacles import name_obstacles
from scheduling.models import Job
from scheduling.planner import plan
from scheduling.planner.decisions import Decisions
from scheduling.planner.snapshot import Run, Snapshot
from scheduling.selectors.snapshots import take_snapshot
from scheduling.several_pools.contest import contest

from .error_isolation import DATABASE_IS_AWAY, back_off, report_error
from .offers.probes import probe_first


def decide(pool: Pool, now: datetime, locked: Collection[int]) -> Decisions | None:
    """Plan the pool. Return None if a waiting job broke the planner: the next cycle plans without it."""
    try:
        snapshot = take_snapshot(pool, now, locked=locked)
        decisions = contest(plan(snapshot), pool, snapshot, locked, now)
        if doubted := probe_first(pool, snapshot, decisions, now):
            snapshot = replace(snapshot, waiting=[job for job in snapshot.waiting if job.id not in doubted])
            decisions = contest(plan(snapshot), pool, snapshot, locked, now)
    except DATABASE_IS_AWAY:
        raise
    except Exception as error:
        job = _waiting_job_at_fault(pool, now)
        if job is None:
            return _plan_around_runs_at_fault(take_snapshot(pool, now, locked=locked))
        report_error(job, "plan", error)
        back_off(job, now)
        return None
    return name_obstacles(pool, snapshot, decisions)


def _waiting_job_at_fault(pool: Pool, now: datetime) -> Job | None:
    waiting = Job.objects.filter(Job.not_blocked(), Job.naming(pool.pk), state=Job.State.WAITING)
    jobs = list(waiting.order_by("id"))
    ids = [0, *(job.pk for job in jobs)]
    place = _first_at_fault(len(jobs), lambda count: take_snapshot(pool, now, newest_job=ids[count]))
    return None if place is None else jobs[place]


def _plan_around_runs_at_fault(snapshot: Snapshot) -> Decisions:
    """Plan without the runs that make the planner raise. They keep running, and their nodes are skipped."""
    try:
        return plan(snapshot)
    except Exception as error:
        runs = snapshot.runs
        place = _first_at_fault(len(runs), lambda count: _without(snapshot, runs[count:]))
        if place is None:
            raise
        report_error(Job.objects.get(pk=runs[place].job.id), "plan around", error)
        return _plan_around_runs_at_fault(_without(snapshot, [runs[place]]))


def _first_at_fault(suspects: int, snapshot_with_first: Callable[[int], Snapshot]) -> int | None:
    """Bisect for the index of the first suspect that makes planning fail. None if no suspect is to blame."""

    def fails(count: int) -> bool:
        try:
            plan(snapshot_with_first(count))
        except DATABASE_IS_AWAY:
            raise
        except Exception:
            return True
        return False

    count = bisect_left(range(suspects + 1), True, key=fails)
    return count - 1 if 0 < count <= suspects else None


def _without(snapshot: Snapshot, runs: Sequence[Run]) -> Snapshot:
    job_ids = {run.job.id for run in runs}
    node_ids = {node_id for run in runs for node_id in run.placement}
    return replace(
        snapshot,
        runs=[run for run in snapshot.runs if run.job.id not in job_ids],
        nodes=[replace(node, reachable=False) if node.id in node_ids else node for node in snapshot.nodes],
    )
