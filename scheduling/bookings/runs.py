"""A run enters a booking, and is not charged until either of them ends. Hold the pool's lock."""

from datetime import datetime, timedelta

from django.db.models import Q
from django.db.models.functions import Greatest

from budgets.accounting.funds import load_funds
from budgets.models import Booking, Pool, Revision
from budgets.services import charging
from gpuportal.core.clock import from_seconds, seconds_between
from scheduling.jobs.change_protection import protect_until
from scheduling.jobs.lifecycle import record_event
from scheduling.models import BookedRun, JobEvent, Run
from scheduling.planner.decisions import Entry
from scheduling.planner.ordering.balance import set_aside

from .withheld import refund_unnoticed_end


def start_in(entry: Entry, run: Run) -> None:
    """For a run that has just been stored, with the protection that it would have outside a booking."""
    longest = run.started_at + timedelta(seconds=run.job.pool.settings.max_slice_s)
    _enter(entry, run, run.started_at, own_until=min(run.slice_ends_at, longest))
    run.slice_ends_at = from_seconds(entry.protected_until)
    run.save(update_fields=["slice_ends_at"])


def join(entry: Entry, run: Run, now: datetime) -> None:
    charging.stop_charging(run.pk, at=now)
    _enter(entry, run, now, own_until=run.slice_ends_at)
    record_event(
        run.job, JobEvent.Kind.FUNDING, f"It joined booking {entry.booking}, which pays for it.", run=run
    )
    if (until := from_seconds(entry.protected_until)) > run.slice_ends_at:
        protect_until(run, until, why="It runs in a booking.")


def _enter(entry: Entry, run: Run, at: datetime, *, own_until: datetime) -> None:
    booking, until = Booking.objects.get(pk=entry.booking), from_seconds(entry.protected_until)
    rests_on_booking = until <= booking.ends_at
    BookedRun.objects.create(
        run=run, booking=booking, starts_at=at, own_protection_ends_at=own_until if rests_on_booking else None
    )
    run.booking, run.funded = booking, True
    run.save(update_fields=["booking", "funded"])


def begin_later(run: Run) -> None:
    """Its engine gave it GPUs later than it was stored."""
    run.booked.filter(ends_at=None, starts_at__lt=run.started_at).update(starts_at=run.started_at)


def stretches_to_follow(pool: Pool, now: datetime) -> list[BookedRun]:
    """Those whose run or booking has ended, or whose booking was shortened."""
    stretches = BookedRun.objects.filter(ends_at=None, booking__pool=pool)
    has_ended = Q(run__ended_at__isnull=False) | Q(booking__ends_at__lte=now)
    overhangs = Q(own_protection_ends_at__isnull=False) & Q(
        run__slice_ends_at__gt=Greatest("booking__ends_at", "own_protection_ends_at")
    )
    return list(stretches.filter(has_ended | overhangs).select_related("booking", "run").order_by("id"))


def follow(stretch: BookedRun, pool: Pool, now: datetime) -> None:
    run, booking = stretch.run, stretch.booking
    until = max(booking.ends_at, stretch.own_protection_ends_at or run.slice_ends_at)
    if until < run.slice_ends_at and not run.ended_at:
        protect_until(run, until, why=f"{booking} was shortened.")
    if run.ended_at or booking.ends_at <= now:
        _leave(stretch, pool, now)


def _leave(stretch: BookedRun, pool: Pool, now: datetime) -> None:
    run, job, last = stretch.run, stretch.run.job, stretch.run.ended_at or now
    stretch.ends_at = max(min(last, stretch.booking.ends_at), stretch.starts_at)
    stretch.save(update_fields=["ends_at"])
    refund_unnoticed_end(stretch, now)
    if stretch.ends_at < last:
        # The charge does not depend on how late the dispatcher is.
        Revision.note(pool.pk, stretch.ends_at)
        charging.charge_afterwards(
            pool,
            project=job.project,
            run_id=run.pk,
            user_id=job.owner_id,
            gpus=job.gpus,
            since=stretch.ends_at,
            until=last,
        )
    if not run.ended_at:
        run.booking = None
        run.save(update_fields=["booking"])
        record_event(
            job, JobEvent.Kind.FUNDING, f"{stretch.booking} has ended, and pays for it no longer.", run=run
        )
        _go_on_paying(run, pool, now)


def _go_on_paying(run: Run, pool: Pool, now: datetime) -> None:
    """If the project lacks the hours, the run turns spare as any other does."""
    job, project_funds = run.job, load_funds(pool, now, project=run.job.project)[run.job.project_id]
    covered_s = min(max(seconds_between(now, run.slice_ends_at), 0), job.protection.covered_s)
    if (set_aside(job.gpus, covered_s, job.grace_s) if covered_s else job.gpus) <= project_funds.free_balance:
        charging.start_charging(
            project_funds,
            project=job.project,
            run_id=run.pk,
            user_id=job.owner_id,
            gpus=job.gpus,
            slice_ends_at=now + timedelta(seconds=covered_s),
            grace_s=job.grace_s,
        )
