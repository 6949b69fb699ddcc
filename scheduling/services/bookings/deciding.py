"""Approving a booking. Refusing and asking for changes are as for any request."""

from dataclasses import replace
from datetime import datetime

from django.db import transaction

from budgets import permissions
from budgets.accounting.booking_terms import BookingTerms
from budgets.accounting.periods import Period
from budgets.models import Booking, Request
from budgets.services import booking_charges, charging, decisions, requests
from budgets.services.checks import check_fundable, checked_text
from budgets.services.notifying import tell_of_step
from gpuportal.core import audit, clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.errors import Refused
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import tell
from scheduling.bookings.cap import over_cap
from scheduling.bookings.placing import hold_nodes

from .asking import in_whole_seconds, terms_ahead


@transaction.atomic
def approve_booking(
    *,
    actor: User,
    request: Request,
    version: int | None = None,
    gpus: int | None = None,
    starts_at: datetime | None = None,
    ends_at: datetime | None = None,
    reason: str = "",
) -> Booking:
    """Book what was asked, or a part of it: charge the project, and hold nodes."""
    request = requests.reread(request, version, Request.State.PENDING)
    decisions.require_decider(actor, request)
    project, pool, reason = request.account, request.pool, checked_text(reason, "reason")
    check_fundable(project)
    now = charging.settle(pool, clock.now())
    terms = terms_to_approve(request, now, gpus=gpus, starts_at=starts_at, ends_at=ends_at)
    if why := over_cap(pool, terms):
        raise Refused(why)

    booking = Booking.objects.create(request=request, project=project, pool=pool, **vars(terms))
    booking_charges.pay(booking, terms, actor, now)
    hold_nodes(booking)
    wake_dispatcher(pool.pk)

    days = Period.covering(terms.starts_at, terms.ends_at)
    request.approved_first_day, request.approved_last_day = days.first_day, days.last_day
    request.approved_gpu_seconds = terms.gpu_seconds
    step = f"approved a booking of {terms.described(pool)}, for {project}"
    requests.take_step(request, Request.State.APPROVED, actor, step, reason)
    audit.record("booking.create", booking, actor=actor, **vars(terms))
    tell_of_step(request, actor, step, reason)
    others = set(permissions.people_in(project)) - {actor, request.requester}
    text = f"{actor} {step}. {reason}".strip()
    tell(others, Notification.Kind.BUDGET_CHANGED, text, link=booking.get_absolute_url())
    return booking


def terms_to_approve(
    request: Request,
    now: datetime,
    *,
    gpus: int | None = None,
    starts_at: datetime | None = None,
    ends_at: datetime | None = None,
) -> BookingTerms:
    """From now at the earliest, and never more than was asked, since it is the project's hours that pay."""
    if not terms_ahead(request).from_on(now).seconds:
        raise Refused("The time that was asked for is over.")
    asked = request.booking_terms
    terms = replace(
        asked,
        gpus=asked.gpus if gpus is None else gpus,
        starts_at=max(now, in_whole_seconds(starts_at or asked.starts_at)),
        ends_at=in_whole_seconds(ends_at or asked.ends_at),
    )
    if not 1 <= terms.gpus <= asked.gpus:
        raise Refused(f"Approve from 1 to the {asked.gpus} GPUs that were asked for.", field="gpus")
    within = f"Stay within what was asked: {asked.span}. For another time, ask for changes."
    if not asked.starts_at <= terms.starts_at < asked.ends_at:
        raise Refused(within, field="starts_at")
    if terms.ends_at > asked.ends_at:
        raise Refused(within, field="ends_at")
    if terms.seconds <= 0:
        raise Refused("It would end before it starts.", field="ends_at")
    return terms
