"""Who hears of a change to an allocation, and of a request."""

from budgets import permissions
from budgets.models import Allocation, Request
from gpuportal.core.lib.amounts import format_gpu_hours
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import notify, tell


def tell_account(
    allocation: Allocation, actor: User, what: str, reason: str, *, but: User | None = None
) -> None:
    notify(
        (person for person in permissions.people_in(allocation.account) if person not in (actor, but)),
        Notification.Kind.BUDGET_CHANGED,
        f"{actor} {what}. {reason}".strip(),
        link=allocation.get_absolute_url(),
    )


def tell_both_sides(one: Allocation, other: Allocation, actor: User, what: str, reason: str) -> None:
    """Tell the people of both accounts. Someone who is in both is told once."""
    tell_account(one, actor, what, reason)
    rest = set(permissions.people_in(other.account)) - {actor, *permissions.people_in(one.account)}
    tell(
        rest,
        Notification.Kind.BUDGET_CHANGED,
        f"{actor} {what}. {reason}".strip(),
        link=other.get_absolute_url(),
    )


def ask_deciders(request: Request) -> None:
    figures = f"{format_gpu_hours(request.gpu_seconds)} of {request.pool}"
    notify(
        set(permissions.deciders_of(request).people) - {request.requester},
        Notification.Kind.REQUEST_WAITING,
        f"{request.requester} asks for {figures} for {request.path}.",
        link=request.get_absolute_url(),
    )


def tell_of_step(request: Request, actor: User, step: str, reason: str) -> None:
    """Tell the requester and deciders that a request no longer waits, and those of requests linked to it."""
    kind, link = Notification.Kind.REQUEST_DECIDED, request.get_absolute_url()
    text, told = (
        f"{actor} {step}. {reason}".strip(),
        {request.requester, *permissions.deciders_of(request).people},
    )
    if request.passed_up_from and request.passed_up_from.is_open:
        told.add(request.passed_up_from.requester)
    for upward in request.passed_up.filter(state__in=Request.OPEN):
        above = {upward.requester, *permissions.deciders_of(upward).people}
        why = f"The request for {upward.path} was made for that one, and may no longer be needed."
        tell(above - {actor}, kind, f"{text} {why}", link=upward.get_absolute_url())
        told -= above
    notify(told - {actor}, kind, text, link=link)
