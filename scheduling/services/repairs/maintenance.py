"""Maintenance windows, and pausing a pool."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import transaction

from budgets.locking import lock_pool
from budgets.models import Booking, Pool
from gpuportal.core import audit, clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import User
from gpuportal.core.services.notifications import announce
from scheduling.forms.node_ranges import typed_node_names
from scheduling.gpu_map.bookings import kept_by_node
from scheduling.jobs.protection import limit_left_s
from scheduling.models import Maintenance, Node, Pause, Run
from scheduling.selectors.snapshots import UNPLANNED_FIELDS

from .nodes import checked_reason

FURTHEST = timedelta(days=366)
LONGEST = timedelta(days=90)
# A start this far in the past counts as now, since a form has whole minutes and takes time to fill in.
JUST_PASSED = timedelta(minutes=15)


class Crossing(NamedTuple):
    run: Run
    # When its grace will have ended.
    gone_by: datetime


@transaction.atomic
def plan_maintenance(
    *,
    actor: User,
    pool: Pool,
    starts_at: datetime,
    ends_at: datetime,
    reason: str,
    nodes: Collection[str] | None = None,
) -> Maintenance:
    """Plan a window that no new slice may cross. `nodes` are names or ranges, or None for the whole pool."""
    pool, now = _locked(actor, pool), clock.now()
    if not now - JUST_PASSED <= starts_at <= now + FURTHEST:
        raise Refused(f"It starts between now and {FURTHEST.days} days ahead.", field="starts_at")
    starts_at, ends_at = max(starts_at, now).replace(microsecond=0), ends_at.replace(microsecond=0)
    if not starts_at < ends_at <= starts_at + LONGEST:
        raise Refused(f"It ends after it starts, and within {LONGEST.days} days.", field="ends_at")
    chosen = _nodes_named(pool, nodes)
    window = Maintenance.objects.create(
        pool=pool, starts_at=starts_at, ends_at=ends_at, reason=checked_reason(reason), planned_by=actor
    )
    window.nodes.set(chosen)
    audit.record("maintenance.plan", window, actor=actor, nodes=len(chosen), ends_at=ends_at, reason=reason)
    announce(_described(window), link=window.get_absolute_url())
    return window


@transaction.atomic
def end_maintenance(*, actor: User, window: Maintenance) -> None:
    """Call off a maintenance window or, once it has begun, end it now."""
    _locked(actor, window.pool)
    current = Maintenance.objects.not_over().filter(pk=window.pk)
    if not current.exists():
        raise Conflict("That maintenance is already over.")
    if window.has_begun:
        action, how = "maintenance.end", "Ended early"
        current.update(ends_at=clock.now())
    else:
        action, how = "maintenance.call_off", "Called off"
        current.update(called_off=True)
    audit.record(action, window, actor=actor, reason=window.reason)
    announce(f"{how} by {actor}: {_described(window)}", link=window.get_absolute_url())


def runs_crossing(window: Maintenance) -> list[Crossing]:
    """The runs that cannot leave before the window starts, since their slices are honoured. Latest first."""
    if window.ends_at <= clock.now():
        return []
    runs = Run.objects.live().filter(holdings__gpu__node__maintenance=window).distinct().order_by("id")
    runs = runs.select_related("job").defer(*(f"job__{field}" for field in UNPLANNED_FIELDS))
    leaving = (Crossing(run, _gone_by(run, window.pool)) for run in runs)
    crossing = [each for each in leaving if each.gone_by > window.starts_at]
    return sorted(crossing, key=lambda each: each.gone_by, reverse=True)


def bookings_crossing(window: Maintenance) -> list[Booking]:
    """Those that have GPUs on its nodes in its time. The planner moves each to other nodes, if it can."""
    return _bookings_on(window.pool, window.nodes.all(), window.starts_at, window.ends_at)


def bookings_in_the_way(
    pool: Pool, *, starts_at: datetime, ends_at: datetime, nodes: Collection[str] | None
) -> list[Booking]:
    """The same, for a window that has yet to be planned."""
    return _bookings_on(pool, _nodes_named(pool, nodes), starts_at, ends_at)


def _bookings_on(pool: Pool, nodes: Iterable[Node], starts_at: datetime, ends_at: datetime) -> list[Booking]:
    kept = kept_by_node([pool.pk], max(starts_at, clock.now()))
    bookings = {each.booking for node in nodes for each in kept.get(node.pk, ())}
    overlapping = [each for each in bookings if max(each.starts_at, starts_at, clock.now()) < ends_at]
    return sorted(overlapping, key=lambda each: (each.starts_at, each.pk))


def _gone_by(run: Run, pool: Pool) -> datetime:
    """When the run's grace would end, if it got its notice as early as the rules allow."""
    if run.kill_at:
        return run.kill_at
    notice_at = run.slice_ends_at if run.funded else clock.now()
    if (limit_s := limit_left_s(run.job)) is not None:
        notice_at = min(notice_at, run.started_at + timedelta(seconds=limit_s))
    grace_s = pool.settings.grace_of(run.job.grace_s, funded=run.funded)
    return max(notice_at, clock.now()) + timedelta(seconds=grace_s)


@transaction.atomic
def pause_pool(*, actor: User, pool: Pool, reason: str) -> Pause:
    """Nothing starts and the planner preempts nobody. Running jobs carry on, and are charged."""
    pool = _locked(actor, pool)
    if Pause.objects.filter(pool=pool).exists():
        raise Conflict(f"{pool} is already paused.")
    pause = Pause.objects.create(pool=pool, paused_by=actor, reason=checked_reason(reason))
    audit.record("pool.pause", pool, actor=actor, reason=pause.reason)
    announce(f"{actor} paused {pool}: {pause.reason}")
    return pause


@transaction.atomic
def resume_pool(*, actor: User, pool: Pool) -> None:
    deleted, _ = Pause.objects.filter(pool=_locked(actor, pool)).delete()
    if not deleted:
        raise Conflict(f"{pool} is not paused.")
    audit.record("pool.resume", pool, actor=actor)
    announce(f"{actor} resumed {pool}.")


def _locked(actor: User, pool: Pool) -> Pool:
    require(actor.is_operator, "Only on-call can plan maintenance or pause a pool.")
    wake_dispatcher(pool.pk)
    return lock_pool(pool.pk)


def _described(window: Maintenance) -> str:
    names = sorted(window.nodes.values_list("name", flat=True))
    return f"{window}, on {', '.join(names) if len(names) <= 3 else f'{len(names)} nodes'}: {window.reason}"


def _nodes_named(pool: Pool, names: Collection[str] | None) -> list[Node]:
    governed = list(Node.objects.filter(cluster__pool=pool, cluster__governed_since__isnull=False))
    if not governed:
        raise Refused(f"The portal governs no node of {pool}.")
    if names is None:
        return governed
    wanted = typed_node_names(",".join(names), field="nodes")
    if unknown := wanted - {node.name for node in governed}:
        raise Refused(f"{pool} has no governed node named {min(unknown)[:60]}.", field="nodes")
    return [node for node in governed if node.name in wanted]
