"""What if a booking is approved? Sets up the replays of replays.py, which lie in the last two weeks."""

from dataclasses import asdict, replace
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction

from budgets.accounting.booking_terms import BookingTerms
from budgets.locking import lock_pool
from budgets.models import Account, Request
from budgets.services import decisions
from gpuportal.core import clock
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.lib.durations import format_duration
from gpuportal.core.models import User
from metrics.models import WhatIf
from scheduling.services.bookings.deciding import terms_to_approve
from scheduling.simulator.workload import WorkloadBooking

from .recent_workload import path_of
from .replays import LENGTH, queue_what_if, weights_at

WEEK = timedelta(days=7)


@transaction.atomic
def start_booking_what_if(*, actor: User, request: Request, **figures: Any) -> WhatIf:
    """Takes the same figures as an approval. The bookings around it are on both sides."""
    lock_pool(request.pool_id)
    decisions.require_decider(actor, request)
    now = clock.now()
    terms = terms_to_approve(request, now, **figures)
    since = _start_of_replay(terms, now)
    around = request.pool.bookings.filter(starts_at__lt=since + LENGTH, ends_at__gt=since).exclude(
        request=request
    )
    others = [_replayed(each.project, each.terms, since) for each in around.select_related("project")]
    bookings = [each for each in others if each.start_s < each.end_s]
    weights = weights_at(request.pool, terms.starts_at)
    length = format_duration(terms.seconds, most_units=2)
    return queue_what_if(
        actor,
        request,
        f"{request.path} had booked {format_gpus(terms.gpus)} for {length}. "
        "With the booking and without it, the project is given jobs that would fill it",
        weights_before=weights,
        weights_after=weights,
        bookings=[asdict(each) for each in [*bookings, _replayed(request.account, terms, since)]],
    )


def _start_of_replay(terms: BookingTerms, now: datetime) -> datetime:
    """What stands for the replay's start. The booking keeps its weekday and hour, if it then fits."""
    since = now + WEEK * ((terms.starts_at - now) // WEEK - 1)
    if terms.ends_at > since + LENGTH:
        since += WEEK
    return max(since, terms.ends_at - LENGTH)


def _replayed(project: Account, terms: BookingTerms, since: datetime) -> WorkloadBooking:
    terms = replace(terms, ends_at=min(terms.ends_at, since + LENGTH)).from_on(since)
    start_s, end_s = (clock.seconds_between(since, each) for each in (terms.starts_at, terms.ends_at))
    return WorkloadBooking(path_of(project.lineage), terms.gpus, start_s, end_s, terms.whole_nodes)
