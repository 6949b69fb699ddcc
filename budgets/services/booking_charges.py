"""Paying for a booking ahead of its time, and taking that back. Callers lock and settle the pool."""

from collections.abc import Iterable
from copy import copy
from datetime import datetime
from typing import NamedTuple

from django.db.models import F, Q, QuerySet

from budgets.accounting import ledger
from budgets.accounting.booking_payers import Payers, payers_for
from budgets.accounting.booking_terms import BookingTerms
from budgets.accounting.funds import load_funds
from budgets.models import Account, Allocation, Booking, FundedInterval, LedgerEntry, Pool, Revision
from budgets.selectors.balances import balance_of
from gpuportal.core.clock import from_seconds, to_seconds
from gpuportal.core.errors import Refused
from gpuportal.core.lib.amounts import format_gpu_hours, format_gpus, format_hours
from gpuportal.core.models import User
from gpuportal.core.moments import format_day_and_time

from . import charging


class PaidTime(NamedTuple):
    booking: Booking
    allocation_id: int
    gpus: int
    starts_at: datetime
    ends_at: datetime

    @property
    def terms(self) -> BookingTerms:
        return BookingTerms(self.gpus, self.starts_at, self.ends_at)

    @property
    def gpu_seconds(self) -> int:
        return self.terms.gpu_seconds


def shortfall(project: Account, pool: Pool, terms: BookingTerms, now: datetime) -> str:
    """Why the project cannot pay for these terms, or nothing if it can. It needs no lock."""
    return _why_unpaid(project, pool, terms, _payers(project, pool, terms, now))


def pay(booking: Booking, terms: BookingTerms, actor: User, now: datetime, *, note: str = "") -> None:
    payers = _payers(booking.project, booking.pool, terms, now)
    if why := _why_unpaid(booking.project, booking.pool, terms, payers):
        raise Refused(why)
    times = [
        PaidTime(booking, allocation_id, terms.gpus, from_seconds(start), from_seconds(end))
        for allocation_id, start, end in payers.payments
    ]
    charge(times, actor, now, note=note)


def charge(times: Iterable[PaidTime], actor: User, now: datetime, *, note: str) -> None:
    """The time counts under the accounts that are above its project now."""
    for paid in times:
        FundedInterval.objects.create(
            allocation_id=paid.allocation_id,
            booking=paid.booking,
            user_id=paid.booking.request.requester_id,
            lineage=Account.objects.get(pk=paid.booking.project_id).lineage,
            gpus=paid.gpus,
            starts_at=paid.starts_at,
            ends_at=paid.ends_at,
            slice_ends_at=paid.starts_at,
            grace_s=0,
        )
        _post(paid, LedgerEntry.Kind.CHARGE, actor, now, note)


def refund(booking: Booking, start: datetime, end: datetime, actor: User, now: datetime, *, note: str) -> int:
    """Give back what was paid for that time, to the allocations that paid. Return the GPU-seconds."""
    times = uncharge(booking.funded_intervals.all(), actor, now, note=note, start=start, end=end)
    _revive_payers(times, now)
    return sum(paid.gpu_seconds for paid in times)


def refund_gpus(booking: Booking, gpus: int, start: datetime, end: datetime, now: datetime) -> int:
    """Give back so many of its GPUs for a time, also one that has passed. Return the GPU-seconds."""
    times = []
    for interval in booking.funded_intervals.filter(ends_at__gt=start).order_by("starts_at"):
        assert interval.ends_at is not None
        bounds = max(interval.starts_at, start), min(interval.ends_at, end)
        lost = PaidTime(booking, interval.allocation_id, min(gpus, interval.gpus), *bounds)
        if lost.gpus > 0 and lost.starts_at < lost.ends_at:
            _cut_out(interval, lost)
            _add_like(interval, interval.gpus - lost.gpus, *bounds)
            _post(lost, LedgerEntry.Kind.REFUND, None, now, f"It lacked {format_gpus(lost.gpus)}.")
            Revision.note(booking.pool_id, lost.starts_at)
            times.append(lost)
    _revive_payers(times, now)
    return sum(lost.gpu_seconds for lost in times)


def uncharge(
    intervals: QuerySet[FundedInterval],
    actor: User,
    now: datetime,
    *,
    note: str,
    start: datetime | None = None,
    end: datetime | None = None,
) -> list[PaidTime]:
    """Cut time out of those intervals that are bookings', and return it. By default, all that lies ahead."""
    start, times = max(now, start or now), []
    lasting = intervals.filter(run_id=None, ends_at__gt=start, starts_at__lt=F("ends_at"))
    for interval in lasting.select_related("booking").order_by("starts_at", "id"):
        assert interval.booking is not None
        assert interval.ends_at is not None
        bounds = max(interval.starts_at, start), min(interval.ends_at, end or interval.ends_at)
        paid = PaidTime(interval.booking, interval.allocation_id, interval.gpus, *bounds)
        if paid.gpu_seconds > 0:
            _cut_out(interval, paid)
            _post(paid, LedgerEntry.Kind.REFUND, actor, now, note)
            times.append(paid)
    return times


def pay_again(times: Iterable[PaidTime], actor: User, now: datetime, *, note: str) -> None:
    """From whatever their projects have now, since the allocations that paid are gone."""
    for paid in sorted(times, key=lambda paid: paid.starts_at):
        try:
            pay(paid.booking, paid.terms, actor, now, note=note)
        except Refused as refusal:
            raise Refused(
                f"{paid.booking} could no longer be paid. {refusal} Leave it more, or call the booking off."
            ) from refusal


def require_no_booking_ahead(allocation: Allocation, now: datetime) -> None:
    """For an allocation that is to end. A later refund would go to it, and be lost."""
    still_booked = Q(booking__starts_at__lt=F("ends_at"), booking__ends_at__gt=F("starts_at"))
    paid_ahead = allocation.funded_intervals.filter(still_booked, ends_at__gt=now, starts_at__lt=F("ends_at"))
    if booking := Booking.objects.not_over(now).filter(pk__in=paid_ahead.values("booking")).first():
        raise Refused(
            f"This allocation pays for booking {booking.pk}, {booking.terms.span}. Call that off first."
        )


def _cut_out(interval: FundedInterval, time: PaidTime) -> None:
    old_end, interval.ends_at = interval.ends_at, time.starts_at
    interval.save(update_fields=["ends_at"])
    if old_end and time.ends_at < old_end:
        _add_like(interval, interval.gpus, time.ends_at, old_end)


def _add_like(interval: FundedInterval, gpus: int, start: datetime, end: datetime) -> None:
    other = copy(interval)
    other.pk, other._state.adding = None, True
    other.gpus, other.starts_at, other.slice_ends_at, other.ends_at = gpus, start, start, end
    other.save()


def _revive_payers(refunded: Iterable[PaidTime], now: datetime) -> None:
    for payer in Allocation.objects.filter(pk__in=[paid.allocation_id for paid in refunded]):
        if payer.spent_at and balance_of(payer).left > 0:
            charging.revive(payer.pk, now)


def _payers(project: Account, pool: Pool, terms: BookingTerms, now: datetime) -> Payers:
    project_funds = load_funds(pool, now, project=project)[project.pk]
    return payers_for(project_funds, terms.gpus, to_seconds(terms.starts_at), to_seconds(terms.ends_at))


def _why_unpaid(project: Account, pool: Pool, terms: BookingTerms, payers: Payers) -> str:
    if payers.unpaid_from is None:
        return ""
    at = from_seconds(payers.unpaid_from)
    if not project.allocations.active(at).filter(pool=pool).exists():
        return f"{project} has no allocation in {pool} on {format_day_and_time(at)} to pay from."
    paid = terms.gpus * (payers.unpaid_from - to_seconds(terms.starts_at))
    return (
        f"It costs {format_gpu_hours(terms.gpu_seconds)}, and what {project} has free in {pool} pays for "
        f"{format_hours(paid)}, until {format_day_and_time(at)}."
    )


def _post(paid: PaidTime, kind: LedgerEntry.Kind, actor: User | None, now: datetime, note: str) -> None:
    entry = LedgerEntry(
        allocation_id=paid.allocation_id,
        booking=paid.booking,
        kind=kind,
        gpu_seconds=paid.gpu_seconds if kind == LedgerEntry.Kind.REFUND else -paid.gpu_seconds,
        at=now,
        actor=actor,
        note=f"{paid.booking}, {paid.terms.span}. {note}".strip(),
    )
    ledger.post([entry])
