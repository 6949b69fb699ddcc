"""Maintenance windows, and pausing a pool."""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import QuerySet

from budgets.locking import lock_pool
from budgets.models import Pool
from gpuportal.core import audit, clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import User
from gpuportal.core.notifications import announce
from scheduling.models import Maintenance, Node, Pause, Run

from .nodes import checked_reason

FURTHEST = timedelta(days=366)
LONGEST = timedelta(days=90)
# A form's time is whole minutes, and takes a while to fill in.
JUST_PASSED = timedelta(minutes=15)


@transaction.atomic
def plan_maintenance(
    *,
    actor: User,
    pool: Pool,
    starts_at: datetime,
    ends_at: datetime,
    reason: str,
    nodes: Collection[str] = (),
) -> Maintenance:
    """No slice is granted that would cross it. No `nodes` means all that the pool governs."""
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
    which = ", ".join(map(str, chosen)) if len(chosen) <= 3 else f"{len(chosen)} nodes"
    text = f"{window} until {clock.format_moment(ends_at)}, on {which}: {window.reason}"
    announce(text, link=window.get_absolute_url())
    return window


@transaction.atomic
def end_maintenance(*, actor: User, window: Maintenance) -> None:
    """Call it off or, once it has begun, end it now."""
    _locked(actor, window.pool)
    current = Maintenance.objects.not_over().filter(pk=window.pk)
    if not current.exists():
        raise Conflict("That maintenance is already over.")
    audit.record("maintenance.end", window, actor=actor)
    if window.has_begun:
        current.update(ends_at=clock.now())
    else:
        current.delete()


def slices_crossing(window: Maintenance) -> QuerySet[Run]:
    """These were granted before the window was planned, and are honoured."""
    runs = Run.objects.live().filter(
        holdings__gpu__node__maintenance=window, slice_ends_at__gt=window.starts_at
    )
    return runs.filter(funded=True).distinct().select_related("job__owner").order_by("-slice_ends_at")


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


def _nodes_named(pool: Pool, names: Collection[str]) -> list[Node]:
    governed = list(Node.objects.filter(cluster__pool=pool, cluster__governed_since__isnull=False))
    if not governed:
        raise Refused(f"The portal governs no node of {pool}.")
    wanted = set(names)
    if unknown := wanted - {node.name for node in governed}:
        raise Refused(f"{pool} has no governed node named {min(unknown)[:60]}.", field="nodes")
    return [node for node in governed if node.name in wanted] if wanted else governed
