"""A manager's answers to a request."""

import math
from decimal import Decimal

from django.db import transaction

from budgets import permissions
from budgets.accounting.capacity import Room, room_in
from budgets.accounting.periods import Period
from budgets.locking import lock_tree
from budgets.models import Account, Allocation, Remark, Request
from budgets.money.funding_codes import code_if_approved
from gpuportal import limits
from gpuportal.core import audit
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.lib.amounts import format_gpu_hours, format_hours
from gpuportal.core.lib.durations import HOUR
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import notify

from . import accounts, requests
from .allocations import allocate
from .checks import check_fundable, check_period, checked_amount, checked_text
from .moving import take_for_request
from .notifying import tell_account, tell_of_step


@transaction.atomic
def approve_request(
    *,
    actor: User,
    request: Request,
    version: int | None = None,
    period: Period | None = None,
    gpu_hours: Decimal | float | None = None,
    take_from: Allocation | None = None,
    reason: str = "",
) -> Allocation:
    """Grant what was asked, or other figures. `version` is that of the request as the manager saw it.

    If the parent lacks room, `take_from` is cut by just what is missing.
    """
    if request.new_project:
        lock_tree()
    request = _to_decide(actor, request, version)
    period, gpu_seconds = checked_figures(request, period, gpu_hours)
    reason, funding_code = checked_text(reason, "reason"), code_if_approved(request)

    if take_from:
        _make_room(actor, request, room_in(request.parent, request.pool, period), gpu_seconds, take_from)
    if request.new_project:
        request.account = _found_project(actor, request)
    check_fundable(request.account)
    request.allocation = allocate(
        actor,
        request.account,
        request.pool,
        period,
        gpu_seconds,
        note=reason,
        into=request.adds_to,
        funding_code=funding_code,
    )
    request.approved_first_day, request.approved_last_day = period.first_day, period.last_day
    request.approved_gpu_seconds = gpu_seconds

    step = f"approved {format_gpu_hours(gpu_seconds)} for {request.account}, {period}"
    _answer(request, Request.State.APPROVED, actor, step, reason)
    tell_account(request.allocation, actor, step, reason, but=request.requester)
    if waiting := request.passed_up_from:
        Remark.objects.create(request=waiting, author=actor, step=step)
    return request.allocation


@transaction.atomic
def refuse_request(*, actor: User, request: Request, reason: str, version: int | None = None) -> Request:
    request = _to_decide(actor, request, version)
    reason = checked_text(reason, "reason", needed_because="Give a reason for the refusal.")
    _answer(request, Request.State.REFUSED, actor, f"refused the request for {request.path}", reason)
    return request


@transaction.atomic
def ask_for_changes(*, actor: User, request: Request, reason: str, version: int | None = None) -> Request:
    """Send a request back to its requester, who edits it and sends it again."""
    request = _to_decide(actor, request, version)
    reason = checked_text(reason, "reason", needed_because="Say what should change.")
    _answer(
        request,
        Request.State.CHANGES_ASKED,
        actor,
        f"asked for changes to the request for {request.path}",
        reason,
    )
    return request


@transaction.atomic
def pass_up(
    *,
    actor: User,
    request: Request,
    version: int | None = None,
    period: Period | None = None,
    gpu_hours: Decimal | float | None = None,
    reason: str = "",
) -> Request:
    """Ask the parent's own parent for what is missing, and return that request.

    The child's request stays with its deciders: those above only decide on the parent's budget.
    """
    request = _to_decide(actor, request, version)
    parent, reason = request.parent, checked_text(reason, "reason")
    if parent.is_root:
        raise Refused(f"{parent} is the root, so there is nobody to pass it up to.")
    if request.passed_up.filter(state__in=Request.OPEN).exists():
        raise Conflict("This request has already been passed up.")
    period, gpu_seconds = checked_figures(request, period, gpu_hours)
    room = room_in(parent, request.pool, period)
    if not room.shortfall(gpu_seconds):
        raise Refused(f"{parent} has room for this request.")

    by_weight = math.ceil((period.weight_of(gpu_seconds) - room.tightest.level) * period.seconds)
    missing = max(by_weight, gpu_seconds - room.ungranted_seconds)
    upward = Request(account=parent, pool=request.pool, requester=actor, passed_up_from=request)
    covering = parent.allocations.filter(
        pool=request.pool, starts_at__lte=period.starts_at, ends_at__gte=period.ends_at
    )
    if basis := covering.order_by("granted").last():
        upward.kind, upward.based_on = Request.Kind.TOP_UP, basis
    purpose = f"{reason}\n\nFor {request.path}: {request.purpose}"[: limits.TEXT_CHARACTERS]
    requests.set_figures(upward, period, missing / HOUR, purpose)
    step = f"passed it up, asking {parent.parent} for {format_hours(missing)} more GPU-hours for {parent}"
    Remark.objects.create(request=request, author=actor, step=step, text=reason)
    audit.record("request.pass_up", request, actor=actor, upward=upward.pk)
    _tell_requester(request, actor, step, reason)
    requests.send(upward, "asked for")
    return upward


def checked_figures(
    request: Request, period: Period | None, gpu_hours: Decimal | float | None
) -> tuple[Period, int]:
    """What an approval would grant. By default, the weight that was asked, from today on."""
    requests.require_no_booking(request)
    period = period or request.period.from_today()
    check_period(period, may_have_begun=period.first_day >= request.first_day)
    requests.check_fits_its_basis(request, period)
    if gpu_hours is None:
        return period, max(1, round(request.weight * period.seconds))
    return period, checked_amount(gpu_hours, request.pool, period)


def require_decider(actor: User, request: Request) -> None:
    deciders = permissions.deciders_of(request)
    if actor == request.requester:
        require(actor in deciders.people, "Nobody decides their own request.")
    require(actor in deciders.people, f"This request is for a manager of {deciders.account} to decide.")


def _to_decide(actor: User, request: Request, version: int | None) -> Request:
    request = requests.reread(request, version, Request.State.PENDING)
    require_decider(actor, request)
    return request


def _make_room(actor: User, request: Request, room: Room, gpu_seconds: int, sibling: Allocation) -> None:
    is_sibling = sibling.account.parent_id == request.parent.pk and sibling.account != request.account
    if not is_sibling or sibling.pool_id != request.pool_id:
        raise Refused(f"Take it from another account in {request.parent}.", field="take_from")
    if room.shortfall(gpu_seconds):
        take_for_request(actor, request, sibling, room, room.missing_weight(gpu_seconds))


def _found_project(actor: User, request: Request) -> Account:
    """It gets what is approved and no starter, or proposals of one hour would collect those."""
    project = accounts.create_account(
        actor=actor, parent=request.parent, name=request.new_project, is_project=True, with_starter=False
    )
    accounts.set_member(actor=actor, account=project, user=request.requester, role="manager")
    return project


def _answer(request: Request, state: Request.State, actor: User, step: str, reason: str) -> None:
    requests.take_step(request, state, actor, step, reason)
    tell_of_step(request, actor, step, reason)


def _tell_requester(request: Request, actor: User, step: str, reason: str) -> None:
    text = f"{actor} {step}. {reason}".strip()
    notify(
        {request.requester} - {actor},
        Notification.Kind.REQUEST_DECIDED,
        text,
        link=request.get_absolute_url(),
    )
