"""Naming a deputy, and ending that. budgets/permissions.py says what one decides."""

from datetime import date

from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from budgets import permissions
from budgets.locking import lock_root
from budgets.models import Deputy
from gpuportal import limits
from gpuportal.core import audit, clock
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.lib.plurals import counted
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import tell

Kind = Notification.Kind


@transaction.atomic
def name_deputy(*, actor: User, user: User, last_day: date, first_day: date | None = None) -> Deputy:
    """`user` decides requests beside the actor, from the start of one day to the end of the other."""
    lock_root()
    require(permissions.manages_any(actor), "Only a manager of a group can name a deputy.")
    today = timezone.localdate(clock.now())
    deputy = Deputy(manager=actor, user=user, first_day=first_day or today, last_day=last_day)
    _check(deputy, today)
    deputy.save()
    audit.record("deputy.name", actor, actor=actor, deputy=user.username, period=str(deputy.period))
    text = f"{actor} named you as their deputy, to decide requests in their place, {deputy.period}."
    tell([user], Kind.REQUEST_WAITING, text, link=reverse("deputies"))
    if deputy.first_day == today:
        tell_what_waits(deputy)
    return deputy


def may_end(user: User, deputy: Deputy) -> bool:
    return user.pk in (deputy.manager_id, deputy.user_id) or user.is_superuser


@transaction.atomic
def end_deputy(*, actor: User, deputy: Deputy) -> None:
    require(may_end(actor, deputy), "Only the manager, their deputy or an administrator can end this.")
    if not Deputy.objects.filter(pk=deputy.pk).delete()[0]:
        raise Conflict("That has already been ended.")
    details = {"deputy": deputy.user.username, "period": str(deputy.period)}
    audit.record("deputy.end", deputy.manager, actor=actor, **details)
    text = f"{actor} ended the time of {deputy.user} as deputy for {deputy.manager}, {deputy.period}."
    tell({deputy.manager, deputy.user} - {actor}, Kind.REQUEST_WAITING, text, link=reverse("deputies"))


def tell_what_waits(deputy: Deputy) -> None:
    """Once, on the first day: nobody told them of the requests that came before it."""
    key = f"deputy {deputy.pk} {deputy.first_day}"
    if Notification.objects.filter(key=key).exists():
        return
    waiting = counted(len(permissions.inbox_ids(deputy.user)), "request")
    text = f"You now decide for {deputy.manager}. Your inbox has {waiting}."
    tell([deputy.user], Kind.REQUEST_WAITING, text, link=reverse("requests"), key=key)


def _check(deputy: Deputy, today: date) -> None:
    if deputy.user == deputy.manager or not deputy.user.is_active:
        raise Refused("Name someone else, who is active.", field="user")
    if deputy.first_day < today:
        raise Refused("A deputy starts today or later.", field="first_day")
    if deputy.last_day < deputy.first_day:
        raise Refused("The last day is before the first.", field="last_day")
    if (deputy.last_day - today).days > limits.DEPUTY_DAYS:
        raise Refused(
            f"The last day is within {limits.DEPUTY_DAYS} days of today. For longer, add a manager.",
            field="last_day",
        )
    named = Deputy.objects.not_over().filter(manager=deputy.manager)
    same = named.filter(user=deputy.user, first_day__lte=deputy.last_day, last_day__gte=deputy.first_day)
    if earlier := same.first():
        raise Conflict(f"{deputy.user} is already your deputy, {earlier.period}. End that first.")
    if named.count() >= limits.DEPUTIES:
        raise Refused(f"A manager has at most {limits.DEPUTIES} deputies, counting those to come.")
