"""Bookings as an iCalendar file (RFC 5545)."""

from datetime import UTC, timedelta

from django.conf import settings
from django.db.models import Q, QuerySet

from gpuportal.core import clock
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.lib.plain_text import plain
from gpuportal.core.models import User

from .models import Booking, Pool

KEPT = timedelta(days=60)
MOST_EVENTS = 2000
REFRESH = timedelta(hours=1)


def bookings_of(user: User) -> QuerySet[Booking]:
    """Those of the person's projects, and of all projects below the accounts that they manage."""
    lineages = user.memberships.values_list("account__lineage", flat=True)
    below = [Q(project__lineage__startswith=each) for each in lineages]
    return Booking.objects.filter(Q(*below, _connector=Q.OR)) if below else Booking.objects.none()


def feed_for(user: User, pool: Pool | None) -> bytes:
    """With a pool, all of its bookings. No purpose is in it, since calendar services keep copies."""
    from icalendar import Calendar, Event, vDuration  # slow to import, and only this needs it

    calendar, name = Calendar(), f"GPU bookings in {pool}" if pool else "GPU bookings"
    calendar.add("version", "2.0")
    calendar.add("prodid", "-//GPU Portal//Bookings//EN")
    calendar.add("name", name)
    calendar.add("x-wr-calname", name)
    calendar.add("refresh-interval", vDuration(REFRESH), parameters={"VALUE": "DURATION"})
    recent = (pool.bookings.all() if pool else bookings_of(user)).filter(ends_at__gt=clock.now() - KEPT)
    for booking in recent.select_related("project", "pool", "request").order_by("-ends_at", "id")[
        :MOST_EVENTS
    ]:
        event = Event()
        for key, value in _properties(booking).items():
            event.add(key, value)
        calendar.add_component(event)
    return bytes(calendar.to_ical())


def _properties(booking: Booking) -> dict[str, object]:
    is_cancelled = booking.state == "cancelled"
    # An event must end after it starts.
    ends_at = booking.request.booking_terms.ends_at if is_cancelled else booking.ends_at
    asked_at = clock.to_seconds(booking.request.created_at)
    return {
        # With the time, since a restored database gives numbers out again.
        "uid": f"booking-{booking.pk}-{asked_at}@gpuportal",
        "sequence": booking.version - 1,
        "dtstamp": booking.changed_at.astimezone(UTC),
        "last-modified": booking.changed_at.astimezone(UTC),
        "dtstart": booking.starts_at.astimezone(UTC),
        "dtend": ends_at.astimezone(UTC),
        "summary": f"{format_gpus(booking.gpus)} of {booking.pool}: {plain(booking.project.path)}",
        "status": "CANCELLED" if is_cancelled else "CONFIRMED",
        # The GPUs are busy, and the person is not.
        "transp": "TRANSPARENT",
        "url": settings.PORTAL_URL + booking.get_absolute_url(),
    }
