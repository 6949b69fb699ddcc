"""Working out a pool's books afresh from its runs and grants, and naming where they differ.

Each comparison is one statement, so it sees one moment without a lock, and holds up no dispatcher.
"""

from collections.abc import Iterator
from typing import Any

from django.db.models import Case, Exists, F, FloatField, Func, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.functions import Coalesce, Greatest, Least

from budgets.accounting import ledger
from budgets.accounting.capacity import SECONDS_TOLERANCE
from budgets.accounting.reconciliation import broken_rules
from budgets.models import Allocation, FundedInterval, LedgerEntry, Pool, Rate
from budgets.money.verifying import statement_differences
from gpuportal.core.database import Seconds
from scheduling.models import BookedRun, Run

LENGTH = Seconds("ends_at") - Seconds("starts_at")
# With what was then refunded.
FUNDED_LENGTH = Seconds(Coalesce("refunded_until", "ends_at")) - Seconds("starts_at")


def differences_in(pool: Pool) -> Iterator[str]:
    yield from _balances(pool)
    yield from _charges_against_runs(pool)
    yield from _charges_against_bookings(pool)
    yield from _unpaid_slices(pool)
    yield from broken_rules(pool)
    yield from statement_differences(pool)


def _balances(pool: Pool) -> Iterator[str]:
    """Each amount is kept three ways: where it arose, in the ledger, and as a running sum."""
    entries = LedgerEntry.objects.filter(allocation=OuterRef("pk"))
    ended = FundedInterval.objects.filter(allocation=OuterRef("pk"), ends_at__isnull=False)
    allocations = Allocation.objects.filter(pool=pool).annotate(
        by_grants=_total(Rate.objects.filter(allocation=OuterRef("pk")), F("gpu_seconds")),
        granted_in_ledger=_total(entries.exclude(kind__in=ledger.USE), F("gpu_seconds")),
        by_runs=_total(ended, LENGTH * F("gpus")),
        charged_in_ledger=_total(entries.filter(kind__in=ledger.USE), -F("gpu_seconds")),
    )
    each: Any  # with the annotations
    for each in allocations.select_related("account").order_by("id"):
        subject = f"{each} of {each.account}"
        # A grant's hours are divided among its rates, as fractions.
        if abs(each.by_grants - each.granted) > SECONDS_TOLERANCE or each.granted_in_ledger != each.granted:
            yield (
                f"{subject} shows {each.granted:,} GPU-seconds granted. Its grants come to "
                f"{each.by_grants:,.0f}, and its ledger to {each.granted_in_ledger:,.0f}."
            )
        if not each.by_runs == each.charged_in_ledger == each.charged:
            yield (
                f"{subject} shows {each.charged:,} GPU-seconds charged. Its runs come to "
                f"{each.by_runs:,.0f}, and its ledger to {each.charged_in_ledger:,.0f}."
            )


def _charges_against_runs(pool: Pool) -> Iterator[str]:
    # One that a refund has emptied charges nothing.
    intervals = FundedInterval.objects.filter(Q(ends_at=None) | Q(ends_at__gt=F("starts_at")), booking=None)
    run = Run.objects.filter(pk=OuterRef("run_id"))
    later = intervals.filter(run_id=OuterRef("run_id"), starts_at__gte=OuterRef("starts_at"))
    others = later.exclude(pk=OuterRef("pk"))
    is_open = Q(ends_at=None)
    booked = BookedRun.objects.filter(is_open | Q(ends_at__gt=OuterRef("starts_at")), run=OuterRef("run_id"))
    faults = {
        "to another project or pool than its own": ~Exists(
            run.filter(job__project=OuterRef("allocation__account"), cluster__pool=pool)
        ),
        "for other GPUs than it held": Exists(run.exclude(job__gpus=OuterRef("gpus"))),
        "for time before it started": Exists(run.filter(started_at__gt=OuterRef("starts_at"))),
        "for time after it ended": Exists(run.filter(ended_at__lt=OuterRef("ends_at")))
        | (is_open & Exists(run.exclude(ended_at=None))),
        "twice for the same time": Exists(others.filter(starts_at__lt=OuterRef("ends_at")))
        | (is_open & Exists(others)),
        "for time in a booking": Exists(booked.filter(starts_at__lt=OuterRef("ends_at")))
        | (is_open & Exists(booked)),
    }
    for fault, condition in faults.items():
        for interval in intervals.filter(condition, allocation__pool=pool).order_by("id").iterator():
            name = Run.objects.filter(pk=interval.run_id or 0).first() or f"The unknown run {interval.run_id}"
            yield f"{name} is charged {fault}, in allocation {interval.allocation_id}."


def _charges_against_bookings(pool: Pool) -> Iterator[str]:
    """A booking pays once for all of its time. It may also have paid for time that it released too late."""
    intervals = FundedInterval.objects.filter(run_id=None, ends_at__gt=F("starts_at"))
    later = intervals.filter(booking=OuterRef("booking"), starts_at__gte=OuterRef("starts_at"))
    faults = {
        "to another project or pool than its own": ~Q(
            booking__project=F("allocation__account"), booking__pool=pool
        ),
        "for more GPUs than it has": Q(gpus__gt=F("booking__gpus")),
        "for time that was not asked for": Q(starts_at__lt=F("booking__request__starts_at"))
        | Q(ends_at__gt=F("booking__request__ends_at")),
        "twice for the same time": Exists(
            later.exclude(pk=OuterRef("pk")).filter(starts_at__lt=OuterRef("ends_at"))
        ),
    }
    for fault, condition in faults.items():
        for interval in intervals.filter(condition, allocation__pool=pool).order_by("id"):
            yield f"{interval.booking} is charged {fault}, in allocation {interval.allocation_id}."

    start, end = OuterRef("starts_at"), OuterRef("ends_at")
    inside = intervals.filter(booking=OuterRef("pk"), starts_at__lt=end, ends_at__gt=start)
    paid_s = _total(inside, Seconds(Least("ends_at", end)) - Seconds(Greatest("starts_at", start)))
    short = pool.bookings.annotate(unpaid_s=LENGTH - paid_s).filter(unpaid_s__gt=0)
    for pk, unpaid_s in short.order_by("id").values_list("pk", "unpaid_s"):
        yield f"Booking {pk} has not paid for {unpaid_s:,.0f} seconds of its time."


def _unpaid_slices(pool: Pool) -> Iterator[str]:
    """A funded run pays for its slice, whatever then happens to its budget, unless a booking does."""
    intervals = FundedInterval.objects.filter(run_id=OuterRef("pk"))
    with_a_slice = intervals.filter(starts_at=OuterRef("started_at"), slice_ends_at__gt=F("starts_at"))
    runs = Run.objects.filter(~Exists(BookedRun.objects.filter(run=OuterRef("pk"))), cluster__pool=pool)
    for run in runs.filter(~Exists(intervals), funded=True).iterator():
        yield f"{run} is funded, and no allocation pays for it."
    # An uninterrupted run sets aside only the first part of its protection.
    owed_until = Case(
        When(protection_s=None, then=Least("slice_ends_at", "ended_at")),
        default=Least("slice_ends_at", "ended_at", Subquery(with_a_slice.values("slice_ends_at")[:1])),
    )
    owed_s = Seconds(owed_until) - Seconds("started_at")
    ended = runs.filter(Exists(with_a_slice), ended_at__isnull=False)
    short = ended.annotate(unpaid_s=owed_s - _total(intervals, FUNDED_LENGTH)).filter(unpaid_s__gt=0)
    for pk, unpaid_s in short.values_list("pk", "unpaid_s"):
        yield f"{runs.get(pk=pk)} has not paid for {unpaid_s:,.0f} seconds of its slice."


def _total(rows: QuerySet[Any], amount: Any) -> Coalesce:
    # As a plain function, so that Django adds no GROUP BY.
    total = rows.order_by().values(total=Func(amount, function="SUM", output_field=FloatField()))
    return Coalesce(Subquery(total), Value(0.0))
