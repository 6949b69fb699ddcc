"""The writes that every change to an allocation is made of. Callers hold the pool's lock and check roles."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from budgets.accounting import ledger, midnights
from budgets.accounting.capacity import WEIGHT_TOLERANCE, require_children_fit, room_in
from budgets.accounting.funds import load_funds
from budgets.accounting.periods import Period
from budgets.accounting.timeline import Span, Timeline
from budgets.accounting.weights import loans_of, own_weight, unlent_weight
from budgets.locking import lock_pool
from budgets.models import Account, Allocation, LedgerEntry, Pool, Rate
from budgets.money.funding_codes import usual_code
from budgets.selectors.balances import balance_of
from gpuportal.core import audit, clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.clock import from_seconds, to_seconds
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.models import User

from . import charging
from .notifying import tell_both_sides


def settled(allocation: Allocation, *, may_have_ended: bool = False) -> tuple[Allocation, datetime]:
    """Lock its pool, charge the time up to now on the old terms, and reread it. Refuse if it has ended."""
    pool = lock_pool(allocation.pool_id)
    now = charging.settle(pool, clock.now())
    allocation = Allocation.objects.select_related("account__parent", "pool").get(pk=allocation.pk)
    if allocation.ends_at <= now and not may_have_ended:
        raise Conflict("This allocation has already ended.")
    wake_dispatcher(pool.pk)
    return allocation, now


def open_allocation(
    account: Account,
    pool: Pool,
    starts_at: datetime,
    ends_at: datetime,
    *,
    is_planned: bool = False,
    funding_code: str | None = None,
) -> Allocation:
    """Create an empty allocation. `give` adds its weight and hours. By default it has the usual code."""
    wake_dispatcher(pool.pk)
    code = usual_code(account, pool, starts_at, ends_at) if funding_code is None else funding_code
    allocation = Allocation.objects.create(
        account=account, pool=pool, starts_at=starts_at, ends_at=ends_at, is_planned=is_planned
    )
    if code:
        allocation.funding_codes.create(code=code)
    return allocation


def weight_ahead(allocation: Allocation, now: datetime) -> list[Span]:
    """The allocation's own weight from now to its end, ignoring what it has lent or borrowed."""
    steps = own_weight([allocation]).steps(to_seconds(now), to_seconds(allocation.ends_at))
    return [step for step in steps if step.level > 0]


def give(
    allocation: Allocation,
    spans: Sequence[Span],
    gpu_seconds: int,
    kind: Rate.Kind,
    actor: User | None,
    note: str,
) -> None:
    """Add weight, and the hours that go with it."""
    now = clock.now()
    if gpu_seconds > 0 and allocation.spent_at:
        charging.revive(allocation.pk, now)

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
        end_loans(allocation, now, actor, f"{allocation.account} no longer has the weight that it lent.")
    is_empty = allocation.account.is_project and gpu_seconds and balance_of(allocation).left <= 0
    if is_empty and not allocation.spent_at:
        allocation.spent_at = now
        allocation.save(update_fields=["spent_at"])


def end_loans(allocation: Allocation, now: datetime, actor: User, reason: str) -> None:
    """Return what it has borrowed and call back what it has lent, from now on."""
    loans = loans_of(allocation)
    for other in Allocation.objects.filter(pk__in=loans).select_related("account").order_by("id"):
        ahead = list(loans[other.pk].steps(to_seconds(now), to_seconds(allocation.ends_at)))
        undo_loan(other, allocation, opposite(step for step in ahead if step.level > 0), actor, reason)
        undo_loan(allocation, other, [step for step in ahead if step.level < 0], actor, reason)


def undo_loan(
    lender: Allocation, borrower: Allocation, lent: Sequence[Span], actor: User, reason: str
) -> None:
    """Reverse a loan and tell both sides. The levels in `lent` are negative, as the lender's rates are."""
    if not lent:
        return
    back, note = opposite(lent), f"Ended early. {reason}".strip()
    add_rates(lender, back, Rate.Kind.LOAN, counterpart=borrower, note=note)
    add_rates(borrower, lent, Rate.Kind.LOAN, counterpart=lender, note=note)
    try:
        require_children_fit(borrower.account, borrower.pool)
    except Refused as refusal:
        raise Refused(
            f"{borrower.account} has granted on the weight that it borrowed. {refusal}"
        ) from refusal

    period = Period.covering(from_seconds(back[0].start), from_seconds(back[-1].end))
    weight = max(span.level for span in back)
    audit.record(
        "allocation.recall",
        lender,
        actor=actor,
        to=borrower.pk,
        weight=weight,
        period=str(period),
        reason=reason,
    )
    what = f"recalled {format_gpus(weight)} that {lender.account} had lent to {borrower.account}, {period}"
    tell_both_sides(lender, borrower, actor, what, reason)


def add_rates(
    allocation: Allocation, spans: Sequence[Span], kind: Rate.Kind, *, gpu_seconds: int = 0, **fields: object
) -> None:
    """Store a rate for each span, splitting the hours by area. A lone span may have zero weight."""
    area = Timeline(spans).total_area()
    shares = [span.level * (span.end - span.start) / area if area else 1 for span in spans]
    if spans:
        midnights.fix_until(from_seconds(max(span.end for span in spans)))
    fields = {"parent_id": allocation.account.parent_id} | fields
    Rate.objects.bulk_create(
        Rate(
            allocation=allocation,
            kind=kind,
            starts_at=from_seconds(span.start),
            ends_at=from_seconds(span.end),
            weight=span.level,
            gpu_seconds=gpu_seconds * share,
            **fields,
        )
        for span, share in zip(spans, shares, strict=True)
    )


def opposite(spans: Iterable[Span]) -> list[Span]:
    return [span._replace(level=-span.level) for span in spans]


def unspent(allocation: Allocation) -> int:
    """For a project, what is not yet used. For a group, what it has not granted on."""
    if allocation.account.is_project:
        return max(0, balance_of(allocation).left)
    ungranted = room_in(allocation.account, allocation.pool, allocation.period).ungranted_seconds
    return max(0, min(allocation.granted, ungranted))


def free_hours(allocation: Allocation, now: datetime) -> int:
    """What is unspent, and not set aside for a running slice."""
    if not allocation.account.is_project or now < allocation.starts_at:
        return unspent(allocation)
    project_funds = load_funds(allocation.pool, now, project=allocation.account)[allocation.account_id]
    return min(unspent(allocation), project_funds.free_balance)


def movable(allocation: Allocation, now: datetime) -> int:
    """The most that can be moved: the lesser of what is free and the rate times the time left."""
    ahead, fraction = weight_ahead(allocation, now), 1.0
    if not allocation.account.is_project:
        # The same fraction goes from each day, so the day with the least weight not granted on decides.
        room = room_in(allocation.account, allocation.pool, allocation.period)
        ungranted = room.offered - room.granted
        fraction = min([1.0, *(ungranted.lowest(step.start, step.end).level / step.level for step in ahead)])
    return max(0, min(free_hours(allocation, now), round(fraction * Timeline(ahead).total_area())))
