"""What time does to a request for a booking. Asking and deciding are in scheduling/services/bookings/."""

from datetime import timedelta

from django.db import transaction
from django.db.models import F

from budgets import permissions
from budgets.locking import lock_pool
from budgets.models import Request
from gpuportal.core import audit, clock
from gpuportal.core.models import Notification
from gpuportal.core.services.notifications import notify

STARTING_SOON = timedelta(days=1)


def lapse_undecided() -> None:
    """Close the requests whose time is over. Each has its own transaction, so no pool stays locked."""
    over = Request.objects.filter(state__in=Request.OPEN, ends_at__lte=clock.now())
    for pk, pool_id in over.order_by("id").values_list("id", "pool"):
        with transaction.atomic():
            lock_pool(pool_id)
            if request := over.filter(pk=pk).first():
                _lapse(request)


def remind_of_starts() -> None:
    """A booking may start before its request counts as overdue. One sent this late needs no reminder."""
    now = clock.now()
    soon = Request.objects.filter(
        state=Request.State.PENDING,
        starts_at__lte=now + STARTING_SOON,
        ends_at__gt=now,
        sent_at__lt=F("starts_at") - STARTING_SOON,
    )
    for request in soon.select_related("account__parent", "pool", "requester"):
        notify(
            permissions.deciders_of(request).people,
            Notification.Kind.REQUEST_OVERDUE,
            f"{request.requester} still waits for a decision on {request.summary}, for {request.path}.",
            link=request.get_absolute_url(),
            key=f"booking_starts {request.pk} {request.version}",
        )


def _lapse(request: Request) -> None:
    request.state, request.version = Request.State.LAPSED, request.version + 1
    request.decided_by, request.decided_at, request.decision_reason = None, clock.now(), ""
    request.save()
    audit.record("request.lapsed", request, actor=None)
    notify(
        [request.requester],
        Notification.Kind.REQUEST_DECIDED,
        f"The request for {request.summary}, has lapsed: its time went by undecided.",
        link=request.get_absolute_url(),
    )
