"""Calling the planner, and finding the job at fault if that raises an error."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

from budgets.models import Pool
from scheduling.models import Job
from scheduling.planner import plan
from scheduling.planner.decisions import Decisions
from scheduling.planner.snapshot import Run, Snapshot
from scheduling.snapshots import take_snapshot

from .containing import DATABASE_IS_AWAY, back_off, report_error


def decide(pool: Pool, now: datetime) -> Decisions | None:
    """None if a job had to be taken out of the queue first. The next cycle then decides without it."""
    try:
        return plan(take_snapshot(pool, now))
    except DATABASE_IS_AWAY:
        raise
    except Exception as error:
        job = _waiting_job_at_fault(pool, now)
        if job is None:
            return _plan_around_runs_at_fault(take_snapshot(pool, now))
        report_error(job, "plan", error)
        back_off(job, now)
        return None


def _waiting_job_at_fault(pool: Pool, now: datetime) -> Job | None:
    jobs = list(Job.objects.filter(pool=pool, state=Job.State.WAITING).order_by("id"))
    ids = [0, *(job.pk for job in jobs)]
    place = _first_at_fault(len(jobs), lambda count: take_snapshot(pool, now, newest_job=ids[count]))
    return None if place is None else jobs[place]


def _plan_around_runs_at_fault(snapshot: Snapshot) -> Decisions:
    """Such a run goes on, and nothing starts on its nodes until it has ended."""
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
    """Let the suspects in by turn, and return the place of the one with which planning begins to fail."""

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
