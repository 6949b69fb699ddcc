"""What a request's page has of its own when the request is for a booking."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST

from budgets.models import Booking, Request
from budgets.services import decisions
from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.web.pages import PageRequest, refusal_on
from metrics.what_if.bookings import start_booking_what_if
from scheduling.bookings.calendar import calendar_around
from scheduling.bookings.quotes import quote_booking
from scheduling.forms.bookings import BookingFiguresForm, typed
from scheduling.services.bookings.deciding import approve_booking, terms_to_approve


def page(request: PageRequest, asked: Request, context: dict[str, Any]) -> HttpResponse:
    context |= {"terms": asked.booking_terms, "booking": Booking.objects.filter(request=asked).first()}
    if asked.is_open:
        context |= _tried(asked, BookingFiguresForm(request.POST or typed(asked.booking_terms), asked=asked))
    return render(request, "bookings/request.html", context)


def approve(request: PageRequest, asked: Request, arguments: dict[str, Any]) -> str:
    booking = approve_booking(actor=request.user, request=asked, **arguments)
    return f"Approved: {booking.project} has {booking.terms.described(booking.pool)}."


@require_POST
def fit(request: PageRequest, pk: int) -> HttpResponse:
    """Whether the figures that the manager has typed so far could be approved, and the calendar with them."""
    asked = _asked(pk)
    context = _tried(asked, BookingFiguresForm(request.POST, asked=asked))
    return render(request, "bookings/_fit.html", context | {"asked": asked, "is_refresh": True})


@require_POST
def what_if(request: PageRequest, pk: int) -> HttpResponse:
    asked, started = _asked(pk), None
    decisions.require_decider(request.user, asked)
    form = BookingFiguresForm(request.POST, asked=asked)
    if form.is_valid():
        with refusal_on(form):
            started = start_booking_what_if(actor=request.user, request=asked, **form.arguments())
    context = {"asked": asked, "what_if": started, "problems": form.errors.values()}
    return render(request, "metrics/_what_if.html", context)


def _asked(pk: int) -> Request:
    return get_object_or_404(
        Request.objects.select_related("account", "pool"), pk=pk, kind=Request.Kind.BOOKING
    )


def _tried(asked: Request, figures: BookingFiguresForm) -> dict[str, Any]:
    if not figures.is_valid():
        return {}
    try:
        terms = terms_to_approve(asked, clock.now(), **figures.arguments())
    except Refused as refusal:
        return {"impossible": str(refusal)}
    return {
        "quote": quote_booking(asked.account, asked.pool, terms),
        "calendar": calendar_around(asked.pool, asked.account, terms, asked),
    }
