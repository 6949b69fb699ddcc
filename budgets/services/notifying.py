"""Who hears of a change to an allocation, and of a request."""

from budgets import permissions
from budgets.models import Allocation, Remark, Request, StandingApproval
from gpuportal.core.lib.amounts import format_gpu_hours
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import notify, tell


def tell_account(
    allocation: Allocation, actor: User | StandingApproval, what: str, reason: str, *, but: User | None = None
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
    if request.is_booking:
        figures = f"{request.summary},"
    notify(
        set(permissions.deciders_of(request).people) - {request.requester},
        Notification.Kind.REQUEST_WAITING,
        f"{request.requester} asks for {figures} for {request.path}. {request.waits_because}".strip(),
        link=request.get_absolute_url(),
    )


def tell_of_step(request: Request, actor: User | StandingApproval, step: str, reason: str) -> None:
    """Tell the requester and deciders that a request no longer waits, and those of requests linked to it."""
    kind, link = Notification.Kind.REQUEST_DECIDED, request.get_absolute_url()
    deciders = permissions.deciders_of(request)
    if isinstance(actor, User) and (capacity := deciders.capacity_of(actor)):
        step += f", {capacity}"
    text, told = f"{actor} {step}. {reason}".strip(), {request.requester, *deciders.people}
    if request.passed_up_from and request.passed_up_from.is_open:
        told.add(request.passed_up_from.requester)
    for upward in request.passed_up.filter(state__in=Request.OPEN):
        above = {upward.requester, *permissions.deciders_of(upward).people}
        why = f"The request for {upward.path} was made for that one, and may no longer be needed."
        tell(above.difference([actor]), kind, f"{text} {why}", link=upward.get_absolute_url())
        told -= above
    notify(told.difference([actor]), kind, text, link=link)


def remark_above(request: Request, author: User | None) -> None:
    """Say what became of a request in the story of those that were passed up for it."""
    step = f"changed the request that this is for, which is now {request.get_state_display().lower()}"
    for upward in request.passed_up.filter(state__in=Request.OPEN):
        Remark.objects.create(request=upward, author=author, step=step)
