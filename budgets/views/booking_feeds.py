"""The iCalendar feed of bookings, and the page that gives out its address."""

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseNotFound
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from budgets.booking_feed import feed_for
from budgets.models import BookingFeed, Pool
from budgets.services import booking_feeds
from gpuportal.core.web.pages import PageRequest


@login_not_required
@require_safe
@never_cache
def feed(request: HttpRequest, secret: str) -> HttpResponse:
    reader, name = booking_feeds.feed_reader(secret), request.GET.get("pool")
    if reader is None:
        return HttpResponseNotFound("This address is wrong, or was revoked.", content_type="text/plain")
    pool = next((each for each in Pool.objects.all() if each.name == name), None)
    if name and pool is None:
        return HttpResponseNotFound("There is no such pool.", content_type="text/plain")
    return HttpResponse(feed_for(reader, pool), content_type="text/calendar; charset=utf-8")


@never_cache
def feed_address(request: PageRequest) -> HttpResponse:
    address = booking_feeds.make_feed_address(actor=request.user) if request.method == "POST" else ""
    context = {"address": address, "feed": BookingFeed.objects.filter(user=request.user).first()}
    return render(request, "bookings/feed.html", context)


@require_POST
def revoke(request: PageRequest) -> HttpResponse:
    booking_feeds.revoke_feed_address(actor=request.user)
    messages.success(request, "The address no longer works.")
    return redirect("booking-feed-address")
