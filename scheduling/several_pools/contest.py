"""Deciding which of its pools a job gets, whichever of them is cycled first.

Before a pool starts such a job or makes room for it, it plans the job's other pools too, as a trial. The
soonest start wins, and of equal ones that of the pool named first. Only a pool's own cycle acts on its plan.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime

from budgets.models import Pool
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.clock import to_seconds
from scheduling.models import Job
from scheduling.models.pool_lists import in_order_of_preference
from scheduling.planner import plan
from scheduling.planner.decisions import Decisions
from scheduling.planner.snapshot import Snapshot
from scheduling.planner.waits import SOONER_ELSEWHERE
from scheduling.selectors.snapshots import take_snapshot

from .places import STALLED_AFTER, Places

NEVER = 2**62


def contest(
    decisions: Decisions, pool: Pool, snapshot: Snapshot, locked: Collection[int], now: datetime
) -> Decisions:
    """A pool's plan, less what it gives to jobs that the other locked pools can start first."""
    if len(locked) == 1:
        return decisions
    gains = _gains(snapshot, decisions)
    orders = _orders_of_preference(pool, now) if gains else {}
    if not gains.keys().isdisjoint(orders):
        to_beat = _times_to_beat(locked, pool, orders, now)
        if lost := {job_id for job_id, at in gains.items() if at >= to_beat.get(job_id, NEVER)}:
            if lost - {start.job for start in decisions.starts}:  # nobody must be preempted for those
                decisions = plan(_knowing(snapshot, to_beat))
            _hold_back_starts(snapshot, decisions, to_beat)
            _look_again(decisions, snapshot.now + 1)
            for other in set(locked) - {pool.pk}:
                wake_dispatcher(other)
    if decisions.waits:
        # Another pool may be paused, or stall, with no change to this one.
        _look_again(decisions, snapshot.now + STALLED_AFTER.seconds)
    return decisions


def awaits_another_pool(decisions: Decisions, now: datetime) -> bool:
    """Whether the plan may have left a job to another pool. Its own should not rest until that has acted."""
    return decisions.wake_at == to_seconds(now) + 1


def _gains(snapshot: Snapshot, decisions: Decisions) -> dict[int, int]:
    """The jobs that a plan starts or newly makes room for, each with the time of its start.

    Room in a booking that is under way counts as free now. Its GPUs are paid for, and only lent to others.
    """
    before = {each.job: each for each in snapshot.reservations}
    begun = {booking.id for booking in snapshot.bookings if booking.starts_at <= snapshot.now}
    rooms = {
        each.job: snapshot.now if each.booking in begun else each.promised_at
        for each in decisions.reservations
        if each != before.get(each.job)
    }
    return rooms | {start.job: snapshot.now for start in decisions.starts}


def _orders_of_preference(pool: Pool, now: datetime) -> dict[int, list[int]]:
    jobs = Job.objects.filter(Job.could_start(now), pool_list__isnull=False).filter(Job.naming(pool.pk))
    rows = jobs.values_list("id", "pool_list", "failed_starts")
    return {job_id: in_order_of_preference(key, failed_starts) for job_id, key, failed_starts in rows}


def _times_to_beat(
    locked: Collection[int], pool: Pool, orders: Mapping[int, list[int]], now: datetime
) -> dict[int, int]:
    """By job: this pool wins it only with a start before that time."""
    places, to_beat = Places(now), dict[int, int]()
    for other in set(locked) - {pool.pk}:
        if not places.is_in_the_running(other, seen_from=pool.pk):
            continue
        snapshot = take_snapshot(places.pools[other], now, locked=locked)
        gains = _gains(snapshot, plan(snapshot, explain=False))
        # As after an outage, it may have free GPUs that it has not seen yet. It gets one cycle to look.
        is_behind = places.planned_at[other] < now - STALLED_AFTER
        for job in snapshot.waiting:
            if not (order := orders.get(job.id)):
                continue
            is_preferred = order.index(other) < order.index(pool.pk)
            if at := snapshot.now if is_behind and is_preferred else gains.get(job.id):
                to_beat[job.id] = min(at if is_preferred else at + 1, to_beat.get(job.id, NEVER))
    return to_beat


def _knowing(snapshot: Snapshot, to_beat: Mapping[int, int]) -> Snapshot:
    waiting = [
        replace(job, promised_elsewhere=min(to_beat[job.id], job.promised_elsewhere or NEVER))
        if job.id in to_beat
        else job
        for job in snapshot.waiting
    ]
    return replace(snapshot, waiting=waiting)


def _hold_back_starts(snapshot: Snapshot, decisions: Decisions, to_beat: Mapping[int, int]) -> None:
    """Their GPUs stay free, and their promises stand, for the moment that the other pool needs."""
    lost = {start.job for start in decisions.starts if snapshot.now >= to_beat.get(start.job, NEVER)}
    decisions.starts = [start for start in decisions.starts if start.job not in lost]
    decisions.entries = {job: entry for job, entry in decisions.entries.items() if job not in lost}
    decisions.reservations += [each for each in snapshot.reservations if each.job in lost]
    decisions.waits = dict.fromkeys(sorted(lost), SOONER_ELSEWHERE) | decisions.waits


def _look_again(decisions: Decisions, at: int) -> None:
    decisions.wake_at = min(at, decisions.wake_at or NEVER)
