"""Keeping each pool's running totals, and reading them. A year then costs what a week does."""

import time
from collections.abc import Collection
from datetime import date, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Max, Min
from django.utils import timezone

from budgets.models import Pool
from gpuportal.core import clock
from gpuportal.core.errors import Conflict
from metrics.models import DaySoFar, RunningTotal, Summing
from scheduling.models import Demand, NodeState, OutsideRun, Run

from .days import sum_day
from .sums import Sums, Total

ONE_DAY = timedelta(days=1)
# A change that is made just before midnight notes no revision, so a day is stored only once those are in.
SETTLING = timedelta(minutes=10)
# Today's stored sums are renewed every minute. Past this, the worker is taken to be down.
OLDEST_SO_FAR = timedelta(minutes=3)
# Nothing older is summed, whatever dates an import has.
LONGEST_MEMORY = timedelta(days=3660)


class StillSumming(Conflict):
    """The days are being summed, as after an import."""


def roll_up(pool: Pool, *, for_s: float = float("inf")) -> None:
    """Store the totals of the days that are over, for about this long. Several may do so at once."""
    deadline = time.monotonic() + for_s
    version = _discard_revised(pool)
    last_over = timezone.localdate(clock.now() - SETTLING) - ONE_DAY
    if pool.running_totals.filter(day=last_over).exists():
        return
    latest = pool.running_totals.order_by("day").last()
    day = latest.day + ONE_DAY if latest else _first_day(pool)
    total = Sums(latest.levels, latest.details) if latest else Sums()
    while day <= last_over and time.monotonic() < deadline:
        total += sum_day(pool, day)
        if not _store(pool, day, total, version):
            return
        day += ONE_DAY


def totals_to(
    pool: Pool, days: Collection[date], *, detailed: Collection[date], patience_s: float
) -> dict[date, Total]:
    """The totals at the end of each day. Only the `detailed` ones are sure to have nodes and waits."""
    roll_up(pool, for_s=patience_s)
    today = timezone.localdate()
    stored = pool.running_totals.aggregate(first=Min("day"), last=Max("day"))
    first = stored["first"] or _first_day(pool)
    last = stored["last"] or first - ONE_DAY
    # Today is never stored, and yesterday is not yet just after midnight.
    unstored = [last + ONE_DAY * n for n in range(1, (min(max(days), today) - last).days + 1)]
    too_early = StillSumming(
        f"The past of {pool} is being summed, and has reached {last:%Y-%m-%d}. Try again in a moment."
    )
    if len(unstored) > 2:
        raise too_early

    wanted = {min(day, last) for day in days if min(day, last) >= first}
    rows = pool.running_totals.filter(day__in=wanted)
    totals = {day: Total((levels,)) for day, levels in rows.values_list("day", "levels")}
    in_detail = rows.filter(day__in={min(day, last) for day in detailed})
    details = dict(in_detail.values_list("day", "details"))
    if totals.keys() != wanted or not wanted & {min(day, last) for day in detailed} <= details.keys():
        raise too_early  # they were revised this instant
    for day, stored_details in details.items():
        totals[day] += Total((stored_details,))
    for day in unstored:
        totals[day] = totals.get(day - ONE_DAY, Total()) + _unstored_day(pool, day)
    return {day: totals.get(min(day, today), Total()) for day in days}


def store_day_so_far(pool: Pool) -> None:
    """So that no reader has to wait for today to be summed."""
    at = clock.now()
    sums = sum_day(pool, timezone.localdate(at))
    stored = {"at": at, "levels": sums.stored(details=False), "details": sums.stored(details=True)}
    DaySoFar.objects.update_or_create(pool=pool, defaults=stored)


def _unstored_day(pool: Pool, day: date) -> Total:
    now = clock.now()
    recent = DaySoFar.objects.filter(pool=pool, at__range=(now - OLDEST_SO_FAR, now), at__date=day)
    if day == timezone.localdate(now) and (row := recent.first()):
        return Total((row.levels, row.details))
    sums = sum_day(pool, day)
    return Total((sums.stored(details=False), sums.stored(details=True)))


def _discard_revised(pool: Pool) -> int:
    """Delete the totals that a change to the past has made wrong, and return the version of the rest."""
    summing, _ = Summing.objects.get_or_create(pool=pool, defaults={"time_zone": settings.TIME_ZONE})
    if summing.time_zone == settings.TIME_ZONE and not pool.revisions.exists():
        return summing.version
    with transaction.atomic():
        summing = Summing.objects.select_for_update().get(pool=pool)
        revisions = dict(pool.revisions.values_list("id", "day"))
        since = (
            min(revisions.values(), default=date.max) if summing.time_zone == settings.TIME_ZONE else date.min
        )
        pool.running_totals.filter(day__gte=since).delete()
        pool.revisions.filter(pk__in=revisions).delete()
        summing.time_zone, summing.version = settings.TIME_ZONE, summing.version + 1
        summing.save()
    return summing.version


@transaction.atomic
def _store(pool: Pool, day: date, total: Sums, version: int) -> bool:
    if Summing.objects.select_for_update().get(pool=pool).version != version:
        return False
    row = RunningTotal(
        pool=pool, day=day, levels=total.stored(details=False), details=total.stored(details=True)
    )
    RunningTotal.objects.bulk_create([row], ignore_conflicts=True)
    return True


def _first_day(pool: Pool) -> date:
    now = clock.now()
    firsts = [
        NodeState.objects.filter(node__cluster__pool=pool).aggregate(at=Min("starts_at")),
        Demand.objects.filter(pool=pool).aggregate(at=Min("starts_at")),
        Run.objects.filter(cluster__pool=pool).aggregate(at=Min("started_at")),
        OutsideRun.objects.filter(cluster__pool=pool).aggregate(at=Min("started_at")),
    ]
    return timezone.localdate(max(now - LONGEST_MEMORY, min(first["at"] or now for first in firsts)))
