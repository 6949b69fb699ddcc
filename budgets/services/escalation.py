"""An overdue request goes up a level: the managers there may then decide it too."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Max, Q, QuerySet
from django.utils import formats, timezone

from budgets import permissions
from budgets.models import Account, Remark, Request
from gpuportal.core import audit, clock
from gpuportal.core.models import Notification, SiteSettings, User
from gpuportal.core.services.notifications import notify, tell

Kind = Notification.Kind
# However soon a booking starts, each level has this long to itself.
SHORTEST_WAIT = timedelta(hours=1)


def follow_overdue_requests() -> None:
    """Send up those that are due to go, and remind each decider once. The caller holds the root's lock."""
    now, usual_wait = clock.now(), timedelta(days=SiteSettings.load().overdue_days)
    old_or_booking = Q(sent_at__lte=now - usual_wait) | Q(ends_at__gt=now)
    pending: QuerySet[Any] = Request.objects.filter(old_or_booking, state=Request.State.PENDING).annotate(
        open_above=Max("passed_up", filter=Q(passed_up__state__in=Request.OPEN)),
        answered_above_at=Max("passed_up__decided_at"),
    )
    managers = permissions.Managers()
    for request in pending.select_related("account__parent", "requester").order_by("id"):
        if _overdue_at(request, request.sent_at, usual_wait) > now:
            continue
        since = formats.date_format(timezone.localdate(request.sent_at))
        text = (
            f"The request of {request.requester} for {request.path} has waited for a decision since {since}."
        )
        link, key = request.get_absolute_url(), f"{Kind.REQUEST_OVERDUE} {request.pk} {request.version}"
        # Each level gets the full time. A manager who has passed it up is waiting, and not late.
        steps = (request.sent_at, request.escalated_at, request.answered_above_at)
        is_due = not request.open_above and _overdue_at(request, max(filter(None, steps)), usual_wait) <= now
        above = managers.next_level(request) if is_due else None
        if above and not _send_up(request, above):
            continue
        if above:
            text += f" It has gone up to {above}."
        deciders = managers.deciding_on(request).people
        notify(deciders, Kind.REQUEST_OVERDUE, text, link=link, key=key)
        if is_due and not above:
            text += " There is nobody above to send it to. As an administrator, you can appoint a manager."
            tell(User.objects.filter(is_superuser=True), Kind.REQUEST_OVERDUE, text, link=link, key=key)


def _overdue_at(request: Request, since: datetime, usual_wait: timedelta) -> datetime:
    """A booking cannot wait past its start, so a level has at most half of the time until then."""
    if request.starts_at is None:
        return since + usual_wait
    return since + min(usual_wait, max(SHORTEST_WAIT, (request.starts_at - since) / 2))


def _send_up(request: Request, above: Account) -> bool:
    """False if it was decided or edited this instant. Its version stays, so an open page still works."""
    request.escalated_to, request.escalated_at = above, clock.now()
    unchanged = Request.objects.filter(pk=request.pk, version=request.version)
    if not unchanged.update(escalated_to=above, escalated_at=request.escalated_at):
        return False
    Remark.objects.create(request=request, step=f"sent it up to {above}, since it is overdue")
    audit.record("request.escalate", request, actor=None, to=str(above))
    text = f"Your request for {request.path} is overdue, so the managers of {above} can now decide it too."
    tell([request.requester], Kind.REQUEST_DECIDED, text, link=request.get_absolute_url())
    return True
