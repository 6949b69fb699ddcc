"""Checks the invariants of budgets, by working them out again from the rates and the ledger."""

from collections.abc import Iterator
from datetime import timedelta

from django.db import transaction
from django.db.models import F, Max, Q, QuerySet, Sum

from budgets.locking import lock_pool_at_same_version
from budgets.models import Account, Allocation, FundedInterval, LedgerEntry, Pool, Rate
from budgets.selectors.balances import balances
from gpuportal.core import audit, clock
from gpuportal.core.errors import Refused
from gpuportal.core.lib.amounts import format_gpus, format_hours

from .capacity import SECONDS_TOLERANCE, WEIGHT_TOLERANCE, require_children_fit
from .linked_periods import linked_periods
from .periods import Period
from .weights import granted_weight, loans_of

# The slack allowed between a change reading the clock and writing its rates, which are dated on writing.
LONGEST_CHANGE = timedelta(minutes=10)


def broken_rules(pool: Pool) -> Iterator[str]:
    in_force = Rate.objects.filter(allocation__pool=pool, ends_at__gt=clock.now())
    for parent in Account.objects.filter(pk__in=in_force.values("parent")).order_by("id"):
        # Locked for one parent at a time, so that no dispatcher waits long.
        with transaction.atomic():
            pool = lock_pool_at_same_version(pool.pk)
            found = [*_weights_nest(parent, pool, in_force), *_hours_nest(parent, pool)]
        yield from found
    with transaction.atomic():
        found = [*_moved_hours_follow(lock_pool_at_same_version(pool.pk)), *_loans_cancel(pool)]
    yield from found
    yield from _nothing_made_or_lost(pool)
    yield from _past_is_unchanged(pool)


def _weights_nest(parent: Account, pool: Pool, in_force: QuerySet[Rate]) -> Iterator[str]:
    # A pool may shrink below what was granted. All weights then shrink with it.
    oldest = in_force.filter(parent=parent).earliest("made_at").made_at
    if parent.is_root and audit.history(pool).filter(action="pool.resize", at__gte=oldest).exists():
        return
    try:
        require_children_fit(parent, pool)
    except Refused as refusal:
        yield f"Rule 1 is broken. {refusal}"


def _hours_nest(parent: Account, pool: Pool) -> Iterator[str]:
    for linked in linked_periods(parent, pool):
        # Each grant may have been rounded up to a whole second.
        lacking = -linked.ungranted - len(linked.allocation_ids) * SECONDS_TOLERANCE
        if lacking <= 0 or linked.ends_at <= clock.now():
            continue
        # Hours that have lapsed can no longer be spent, so ending an allocation puts this right.
        ended = Allocation.objects.filter(
            pk__in=linked.allocation_ids, account__parent=parent, ends_at__lte=clock.now()
        )
        lapsed = sum(max(0, each.left) for each in balances(ended))
        if lacking > lapsed:
            yield (
                f"Rule 1 is broken. The accounts in {parent} have {format_hours(-linked.ungranted - lapsed)} "
                f"more GPU-hours in {pool} than it has, {Period.covering(linked.starts_at, linked.ends_at)}. "
                "Grant it more, or end one of their allocations."
            )


def _moved_hours_follow(pool: Pool) -> Iterator[str]:
    """Report unspent hours left with an old parent. Only what was charged before a move may stay there."""
    elsewhere = Rate.objects.filter(allocation__pool=pool, allocation__ends_at__gt=clock.now()).exclude(
        parent=F("allocation__account__parent")
    )
    for pk, stayed in elsewhere.values_list("allocation").annotate(Sum("gpu_seconds")).order_by("allocation"):
        allocation = Allocation.objects.select_related("account__parent").get(pk=pk)
        if (unspent := stayed - _charged_before_last_move(allocation)) > SECONDS_TOLERANCE:
            yield (
                f"Rule 1 is broken. {allocation} of {allocation.account} has {format_hours(unspent)} unspent "
                f"GPU-hours that do not count against {allocation.account.parent}."
            )


def _charged_before_last_move(allocation: Allocation) -> int:
    """GPU-seconds charged before the last move, ignoring refunds. For a group, all charged below it."""
    moved_at = allocation.rates.filter(kind=Rate.Kind.MOVE).aggregate(at=Max("made_at", default=clock.now()))
    charges = LedgerEntry.objects.filter(
        kind=LedgerEntry.Kind.CHARGE, at__lte=moved_at["at"] + LONGEST_CHANGE
    )
    if allocation.account.is_project:
        charges = charges.filter(allocation=allocation)
    else:
        below = FundedInterval.objects.filter(lineage__contains=f"/{allocation.account_id}/")
        of_runs = Q(at__gt=allocation.starts_at, run_id__in=below.values("run_id"))
        # A booking may be paid before the allocation starts.
        of_bookings = Q(booking__in=below.filter(ends_at__gt=allocation.starts_at).values("booking"))
        charges = charges.filter(of_runs | of_bookings, allocation__pool=allocation.pool_id)
    return -charges.aggregate(total=Sum("gpu_seconds", default=0))["total"]


def _loans_cancel(pool: Pool) -> Iterator[str]:
    """Report loans whose two sides do not cancel, and allocations that gave up more weight than they had."""
    now = clock.now()
    giving = Rate.objects.filter(
        Q(weight__lt=0) | Q(kind=Rate.Kind.LOAN), allocation__pool=pool, ends_at__gt=now
    )
    allocations = Allocation.objects.select_related("account").prefetch_related("rates")
    by_id = {each.pk: each for each in allocations.filter(pk__in=giving.values("allocation")).order_by("id")}
    for allocation in by_id.values():
        subject, weight = f"{allocation} of {allocation.account}", granted_weight([allocation])
        bounds = clock.to_seconds(now), max(weight.times, default=0)
        if (lowest := weight.lowest(*bounds).level) < -WEIGHT_TOLERANCE:
            yield f"{subject} has given up {format_gpus(-lowest)} more than it had."
        for other_id, loan in loans_of(allocation).items():
            other_side = loans_of(by_id[other_id]).get(allocation.pk) if other_id in by_id else None
            together = loan + other_side if other_side else loan
            if any(abs(step.level) > WEIGHT_TOLERANCE for step in together.steps(*bounds)):
                yield f"{subject} and allocation {other_id} disagree about their loan."


def _nothing_made_or_lost(pool: Pool) -> Iterator[str]:
    for kind in (Rate.Kind.TRANSFER, Rate.Kind.MOVE, Rate.Kind.LOAN):
        rates = Rate.objects.filter(allocation__pool=pool, kind=kind)
        if abs(total := rates.aggregate(total=Sum("gpu_seconds", default=0))["total"]) > SECONDS_TOLERANCE:
            yield f"The two sides of the {kind}s in {pool} differ by {abs(total):,.0f} GPU-seconds."


def _past_is_unchanged(pool: Pool) -> Iterator[str]:
    """Report backdated rates. Grants are exempt: they cover their first day, but count only once made."""
    changes = Rate.objects.filter(allocation__pool=pool).exclude(kind=Rate.Kind.GRANT)
    for rate in changes.filter(starts_at__lt=F("made_at") - LONGEST_CHANGE).order_by("id"):
        yield f"Allocation {rate.allocation_id} has a {rate.kind} for time that had already passed."
