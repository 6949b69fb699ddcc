"""A pool's calendar, a booking's page, and releasing a booking."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone

from budgets import permissions
from budgets.models import Booking
from budgets.views.choosing import chosen_pool
from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.lib.amounts import format_gpu_hours
from gpuportal.core.web.pages import PageRequest, page_of, posted, refusal_on, render_live
from scheduling.bookings import use
from scheduling.bookings.calendar import USUAL_DAYS, calendar_of
from scheduling.bookings.cap import describe_cap
from scheduling.bookings.placing import booked_nodes, missing_gpus
from scheduling.bookings.quotes import full_refund_until
from scheduling.forms.bookings import CallOffForm, GiveBackForm, ShortenForm
from scheduling.live.regions import live
from scheduling.selectors.snapshots import UNPLANNED_FIELDS
from scheduling.services.bookings import releasing

FURTHEST_YEARS = 50


@live()
def booking_calendar(request: PageRequest) -> HttpResponse:
    pool = chosen_pool(request)
    if pool is None:
        return render(request, "no_pool.html", {"title": "Bookings"})
    first_day = _first_day(request)
    calendar = calendar_of(pool, first_day)
    later = pool.bookings.not_over(clock.now()).filter(starts_at__gte=calendar.ends_at)
    context = {
        "pool": pool,
        "calendar": calendar,
        "cap": describe_cap(pool),
        "earlier_day": (first_day - timedelta(USUAL_DAYS)).isoformat(),
        "later_day": (first_day + timedelta(USUAL_DAYS)).isoformat(),
        "page": page_of(request, later.select_related("project").order_by("starts_at", "id")),
        "may_book": permissions.own_projects(request.user).exists(),
    }
    return render_live(request, "bookings/calendar.html", context)


@live()
def booking_page(request: PageRequest, pk: int) -> HttpResponse:
    booking = _booking(pk)
    stretches = use.stretches_in(booking).select_related("run__job__owner")
    payers = use.payers_of(booking)
    context = {
        "booking": booking,
        "payers": payers,
        "paid": sum(amount for _, amount in payers),
        "refunded_for_lack": use.refunded_for_lack(booking),
        "cost": use.cost_of(booking),
        "used": use.used_by_jobs(booking),
        "page": page_of(request, stretches.defer(*(f"run__job__{name}" for name in UNPLANNED_FIELDS))),
        "nodes": [] if booking.is_over else booked_nodes(booking),
        "missing": 0 if booking.is_over else missing_gpus(booking),
        "refunded_until": None if booking.is_over else full_refund_until(booking.pool, booking.terms),
        "remarks": booking.request.remarks.select_related("author").order_by("id"),
        "is_member": permissions.is_member(request.user, booking.project),
        "may_release": releasing.may_release(request.user, booking),
        "may_call_off": releasing.may_call_off(request.user, booking),
    }
    return render_live(request, "bookings/booking.html", context)


def shorten(request: PageRequest, pk: int) -> HttpResponse:
    releasing.require_releaser(request.user, booking := _booking(pk))
    form = ShortenForm(posted(request), booking=booking)
    return _release_page(request, booking, form, releasing.shorten_booking, "Shorten", done="Shortened")


def give_back(request: PageRequest, pk: int) -> HttpResponse:
    releasing.require_releaser(request.user, booking := _booking(pk))
    form = GiveBackForm(posted(request), booking=booking)
    return _release_page(request, booking, form, releasing.give_back_booking, "Give back", done="Given back")


def call_off(request: PageRequest, pk: int) -> HttpResponse:
    releasing.require_caller_off(request.user, booking := _booking(pk))
    form = CallOffForm(posted(request), booking=booking)
    return _release_page(request, booking, form, releasing.call_off_booking, "Call off", done="Called off")


def _booking(pk: int) -> Booking:
    bookings = Booking.objects.select_related("project__parent", "pool__settings", "request__requester")
    return get_object_or_404(bookings, pk=pk)


def _first_day(request: PageRequest) -> date:
    today = timezone.localdate()
    try:
        day = date.fromisoformat(request.GET.get("from") or today.isoformat())
    except ValueError:
        raise Http404("Write the first day as 2027-03-09.") from None
    if abs(day.year - today.year) > FURTHEST_YEARS:
        raise Http404(f"The calendar goes {FURTHEST_YEARS} years each way.")
    return day


def _release_page(
    request: PageRequest,
    booking: Booking,
    form: GiveBackForm,
    service: Callable[..., releasing.Release],
    button: str,
    *,
    done: str,
) -> HttpResponse:
    def release(**more: Any) -> releasing.Release:
        return service(actor=request.user, booking=booking, **form.arguments() | more)

    if request.htmx:
        form.fields.pop("reason")  # people write it last
        try:
            result = (
                {"release": releasing.tried(lambda: release(reason="To come."))} if form.is_valid() else {}
            )
        except Refused as refusal:
            return render(request, "bookings/_release.html", {"problem": refusal})
        return render(request, "bookings/_release.html", result)
    if form.is_valid():
        with refusal_on(form):
            refunded = release().refunded
            messages.success(
                request, f"{done}, with {format_gpu_hours(refunded) if refunded else 'nothing'} refunded."
            )
            return redirect(booking)
    lead = f"{booking.terms.described(booking.pool)}, for {booking.project}."
    page = {"title": f"{button} booking {booking.pk}", "lead": lead, "button": button, "back": booking}
    return render(request, "budgets/change.html", {"form": form} | page)
