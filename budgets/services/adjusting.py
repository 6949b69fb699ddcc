"""The writes that every change to an allocation is made of. Callers hold the pool's lock and check roles."""

from collections.abc import Iterable
from datetime import datetime

from budgets import ledger
from budgets.locking import lock_pool
from budgets.models import Account, Allocation, LedgerEntry, Pool, Rate
from budgets.purses import load_purses
from budgets.room import room_in
from budgets.timeline import Span, Timeline
from budgets.use import balance_of
from budgets.weights import granted_weight
from gpuportal.core import clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.clock import from_seconds, to_seconds
from gpuportal.core.errors import Conflict
from gpuportal.core.models import User

from . import charging


def settled(allocation: Allocation) -> tuple[Allocation, datetime]:
    """Lock its pool, charge the time up to now on the old terms, and reread it. Refuse if it has ended."""
    pool = lock_pool(allocation.pool_id)
    now = charging.settle(pool, clock.now())
    allocation = Allocation.objects.select_related("account__parent", "pool").get(pk=allocation.pk)
    if allocation.ends_at <= now:
        raise Conflict("This allocation has already ended.")
    wake_dispatcher(pool.pk)
    return allocation, now


def open_allocation(account: Account, pool: Pool, starts_at: datetime, ends_at: datetime) -> Allocation:
    """One with neither weight nor hours yet."""
    wake_dispatcher(pool.pk)
    return Allocation.objects.create(account=account, pool=pool, starts_at=starts_at, ends_at=ends_at)


def weight_ahead(allocation: Allocation, now: datetime) -> list[Span]:
    steps = granted_weight([allocation]).steps(to_seconds(now), to_seconds(allocation.ends_at))
    return [step for step in steps if step.level > 0]


def add_weight(allocation: Allocation, spans: Iterable[Span], kind: Rate.Kind, note: str = "") -> None:
    Rate.objects.bulk_create(
        Rate(
            allocation=allocation,
            kind=kind,
            starts_at=from_seconds(span.start),
            ends_at=from_seconds(span.end),
            weight=span.level,
            made_at=from_seconds(span.start) if kind == Rate.Kind.SPENT else clock.now(),
            note=note,
        )
        for span in spans
    )


def take_weight(allocation: Allocation, spans: Iterable[Span], kind: Rate.Kind, note: str = "") -> None:
    add_weight(allocation, (span._replace(level=-span.level) for span in spans), kind, note)


def add_hours(
    allocation: Allocation, gpu_seconds: int, kind: LedgerEntry.Kind, actor: User, note: str
) -> None:
    """Negative to take hours away."""
    now = clock.now()
    ledger.post(
        [
            LedgerEntry(
                allocation=allocation, kind=kind, gpu_seconds=gpu_seconds, at=now, actor=actor, note=note
            )
        ]
    )
    allocation.refresh_from_db()
    if gpu_seconds > 0 and allocation.spent_at:
        # It gives weight again from now, and not for the time in between.
        while_spent = granted_weight([allocation]).steps(to_seconds(allocation.spent_at), to_seconds(now))
        take_weight(allocation, while_spent, Rate.Kind.SPENT)
        allocation.spent_at = None
    elif gpu_seconds < 0 and allocation.account.is_project and balance_of(allocation).left <= 0:
        allocation.spent_at = allocation.spent_at or now
    allocation.save(update_fields=["spent_at"])


def unspent(allocation: Allocation) -> int:
    """For a project, what is not yet used. For a group, what it has not granted on."""
    if allocation.account.is_project:
        return max(0, balance_of(allocation).left)
    ungranted = room_in(allocation.account, allocation.pool, allocation.period).ungranted_seconds
    return max(0, min(allocation.granted, ungranted))


def movable(allocation: Allocation, now: datetime) -> int:
    """The most that can be moved: the lesser of what is free and the rate times the time left."""
    free = unspent(allocation)
    if allocation.account.is_project and allocation.starts_at <= now:
        purse = load_purses(allocation.pool, now, project=allocation.account)[allocation.account_id]
        free = min(free, purse.free_balance)
    return min(free, round(Timeline(weight_ahead(allocation, now)).total_area()))
