"""Asking for a booking. Withdrawing and commenting are as for any request."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q

from budgets import permissions
from budgets.accounting.booking_terms import BookingTerms
from budgets.accounting.periods import Period
from budgets.locking import lock_pool
from budgets.models import Account, Pool, Request
from budgets.services import requests
from budgets.services.checks import check_fundable, checked_text
from gpuportal import limits
from gpuportal.core import audit, clock
from gpuportal.core.clock import from_seconds, to_seconds
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.lib.durations import DAY, format_duration
from gpuportal.core.models import User
from gpuportal.core.moments import JUST_PASSED, format_day_and_time
from scheduling.bookings.cap import cap_of, describe_cap


@transaction.atomic
def ask_for_booking(
    *,
    actor: User,
    project: Account,
    pool: Pool,
    gpus: int,
    starts_at: datetime,
    ends_at: datetime,
    purpose: str,
    whole_nodes: bool = False,
) -> Request:
    """What could still be put right, such as too few hours, does not keep anyone from asking."""
    pool = lock_pool(pool.pk)
    project.refresh_from_db()
    require(permissions.is_member(actor, project), f"Only people in {project} can book for it.")
    request = Request(kind=Request.Kind.BOOKING, account=project, pool=pool, requester=actor)
    _set_terms(request, BookingTerms(gpus, starts_at, ends_at, whole_nodes), purpose)
    audit.record("request.create", request, actor=actor, booking=request.summary)
    requests.send(request, "asked for")
    return request


@transaction.atomic
def edit_booking_request(
    *, actor: User, request: Request, purpose: str | None = None, version: int | None = None, **changes: Any
) -> Request:
    """Change an open request, and send it to its deciders again. `changes` are fields of `BookingTerms`."""
    require(actor == request.requester, "Only the person who asked can edit a request.")
    request = requests.reread(request, version, *Request.OPEN)
    require(
        permissions.is_member(actor, request.account), f"Only people in {request.account} can book for it."
    )
    terms = replace(terms_ahead(request), **changes)
    request.version += 1
    _set_terms(request, terms, request.purpose if purpose is None else purpose)
    audit.record("request.edit", request, actor=actor, booking=request.summary)
    requests.send(request, "now asks for")
    return request


def terms_ahead(request: Request) -> BookingTerms:
    """What was asked, without the time that has passed since."""
    if not request.is_booking:
        raise Refused(f"{request} is for GPU-hours, and not for a booking.")
    return request.booking_terms.from_on(clock.now())


def checked_terms(project: Account, pool: Pool, terms: BookingTerms) -> BookingTerms:
    """Refuse what could never be approved. Return the terms in whole seconds, from now at the earliest."""
    if not project.is_project:
        raise Refused(f"{project} is a group. Only a project has jobs, and so bookings.", field="project")
    check_fundable(project)
    if terms.gpus < 1:
        raise Refused("Book 1 GPU or more.", field="gpus")
    if terms.gpus > cap_of(pool):
        raise Refused(describe_cap(pool), field="gpus")

    now, start, end = clock.now(), in_whole_seconds(terms.starts_at), in_whole_seconds(terms.ends_at)
    if start < now - JUST_PASSED:
        raise Refused(f"{format_day_and_time(start)} has passed.", field="starts_at")
    if start > now + timedelta(days=limits.BOOKING_DAYS_AHEAD):
        raise Refused(
            f"{format_day_and_time(start)} is over {limits.BOOKING_DAYS_AHEAD} days ahead.",
            field="starts_at",
        )
    terms = replace(terms, starts_at=max(start, now), ends_at=end)
    if terms.seconds <= 0:
        raise Refused(f"It would end before it starts, on {format_day_and_time(end)}.", field="ends_at")
    if not limits.SHORTEST_BOOKING_S <= terms.seconds <= limits.LONGEST_BOOKING_DAYS * DAY:
        shortest = format_duration(limits.SHORTEST_BOOKING_S)
        raise Refused(
            f"A booking lasts from {shortest} to {limits.LONGEST_BOOKING_DAYS} days, "
            f"and that is {format_duration(terms.seconds, most_units=2)}.",
            field="ends_at",
        )
    return terms


def in_whole_seconds(moment: datetime) -> datetime:
    """In UTC too, so that adding to it and comparing it pay no heed to changes of the clocks."""
    return from_seconds(to_seconds(moment))


def _set_terms(request: Request, terms: BookingTerms, purpose: str) -> None:
    terms = checked_terms(request.account, request.pool, terms)
    others = request.account.requests.filter(pool=request.pool, state=Request.State.PENDING)
    # "now" has moved on by a second try, and so has an end that counts from it.
    is_now = terms.starts_at <= clock.now()
    same_start = Q(starts_at__lte=terms.starts_at) if is_now else Q(starts_at=terms.starts_at)
    same_end = Q(ends_at=terms.ends_at) | Q(gpu_seconds=terms.gpu_seconds, ends_at__gt=terms.starts_at)
    alike = others.filter(same_start, same_end, gpus=terms.gpus, whole_nodes=terms.whole_nodes)
    if twin := alike.exclude(pk=request.pk).first():
        raise Conflict(f"{twin} already asks for just that.")
    request.purpose = checked_text(purpose, "purpose", needed_because="Say what the GPUs are for.")
    request.gpus, request.whole_nodes, request.gpu_seconds = terms.gpus, terms.whole_nodes, terms.gpu_seconds
    request.starts_at, request.ends_at = terms.starts_at, terms.ends_at
    days = Period.covering(terms.starts_at, terms.ends_at)
    request.first_day, request.last_day = days.first_day, days.last_day
    request.save()
