"""The writes that every change to an allocation is made of. Callers hold the pool's lock and check roles."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from budgets import ledger
from budgets.balances import balance_of
from budgets.locking import lock_pool
from budgets.models import Account, Allocation, LedgerEntry, Pool, Rate
from budgets.purses import load_purses
from budgets.room import WEIGHT_TOLERANCE, require_children_fit, room_in
from budgets.timeline import Span, Timeline
from budgets.weights import granted_weight, loans_of, own_weight, unlent_weight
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


def open_allocation(
    account: Account, pool: Pool, starts_at: datetime, ends_at: datetime, *, is_planned: bool = False
) -> Allocation:
    """One with neither weight nor hours yet."""
    wake_dispatcher(pool.pk)
    return Allocation.objects.create(
        account=account, pool=pool, starts_at=starts_at, ends_at=ends_at, is_planned=is_planned
    )


def weight_ahead(allocation: Allocation, now: datetime) -> list[Span]:
    """Its own, whatever it has lent or borrowed."""
    steps = own_weight([allocation]).steps(to_seconds(now), to_seconds(allocation.ends_at))
    return [step for step in steps if step.level > 0]


def give(
    allocation: Allocation, spans: Sequence[Span], gpu_seconds: int, kind: Rate.Kind, actor: User, note: str
) -> None:
    """Add weight, and the hours that go with it."""
    now = clock.now()
    if gpu_seconds > 0 and allocation.spent_at:
        # It gives weight again from now, and not for the time in between.
        while_spent = granted_weight([allocation]).steps(to_seconds(allocation.spent_at), to_seconds(now))
        add_rates(allocation, opposite(while_spent), Rate.Kind.SPENT, made_at=allocation.spent_at)
        Allocation.objects.filter(pk=allocation.pk).update(spent_at=None)

    add_rates(allocation, spans, kind, gpu_seconds=gpu_seconds, note=note)
    entry = LedgerEntry(
        allocation=allocation, kind=kind, gpu_seconds=gpu_seconds, at=now, actor=actor, note=note
    )
    ledger.post([entry])
    allocation.refresh_from_db()


def take(
    allocation: Allocation, spans: Sequence[Span], gpu_seconds: int, kind: Rate.Kind, actor: User, note: str
) -> None:
    """Take weight and hours away. If it can then no longer afford what it has lent, its loans end."""
    give(allocation, opposite(spans), -gpu_seconds, kind, actor, note)
    now = clock.now()
    if (
        unlent_weight(allocation).lowest(to_seconds(now), to_seconds(allocation.ends_at)).level
        < -WEIGHT_TOLERANCE
    ):
        end_loans(allocation, now)
    is_empty = allocation.account.is_project and gpu_seconds and balance_of(allocation).left <= 0
    if is_empty and not allocation.spent_at:
        allocation.spent_at = now
        allocation.save(update_fields=["spent_at"])


def end_loans(allocation: Allocation, now: datetime) -> None:
    """Return what it has borrowed and call back what it has lent, from now on."""
    loans = loans_of(allocation)
    for other in Allocation.objects.filter(pk__in=loans).select_related("account"):
        steps = loans[other.pk].steps(to_seconds(now), to_seconds(allocation.ends_at))
        if ahead := [step for step in steps if step.level]:
            add_rates(allocation, opposite(ahead), Rate.Kind.LOAN, counterpart=other, note="Ended early.")
            add_rates(other, ahead, Rate.Kind.LOAN, counterpart=allocation, note="Ended early.")
            require_children_fit(other.account, other.pool)


def add_rates(
    allocation: Allocation, spans: Sequence[Span], kind: Rate.Kind, *, gpu_seconds: int = 0, **fields: object
) -> None:
    """The hours are divided among the spans as their weight is."""
    area = Timeline(spans).total_area()
    fields = {"parent_id": allocation.account.parent_id} | fields
    Rate.objects.bulk_create(
        Rate(
            allocation=allocation,
            kind=kind,
            starts_at=from_seconds(span.start),
            ends_at=from_seconds(span.end),
            weight=span.level,
            gpu_seconds=gpu_seconds and gpu_seconds * span.level * (span.end - span.start) / area,
            **fields,
        )
        for span in spans
    )


def opposite(spans: Iterable[Span]) -> list[Span]:
    return [span._replace(level=-span.level) for span in spans]


def unspent(allocation: Allocation) -> int:
    """For a project, what is not yet used. For a group that has begun, what it has not granted on."""
    if allocation.account.is_project or allocation.state == "upcoming":
        return max(0, balance_of(allocation).left)
    ungranted = room_in(allocation.account, allocation.pool, allocation.period).ungranted_seconds
    return max(0, min(allocation.granted, ungranted))


def free_hours(allocation: Allocation, now: datetime) -> int:
    """What is unspent, and not set aside for a running slice."""
    if not allocation.account.is_project or now < allocation.starts_at:
        return unspent(allocation)
    purse = load_purses(allocation.pool, now, project=allocation.account)[allocation.account_id]
    return min(unspent(allocation), purse.free_balance)


def movable(allocation: Allocation, now: datetime) -> int:
    """The most that can be moved: the lesser of what is free and the rate times the time left."""
    ahead, fraction = weight_ahead(allocation, now), 1.0
    if not allocation.account.is_project:
        # The same fraction goes from each day, so the day with the least weight not granted on decides.
        room = room_in(allocation.account, allocation.pool, allocation.period)
        ungranted = room.offered - room.granted
        fraction = min([1.0, *(ungranted.lowest(step.start, step.end).level / step.level for step in ahead)])
    return max(0, min(free_hours(allocation, now), round(fraction * Timeline(ahead).total_area())))
