"""Asking for GPU-hours: all that a requester does. The answers are in decisions.py."""

from datetime import timedelta
from decimal import Decimal

from django.db import transaction

from budgets import permissions
from budgets.accounting.periods import Period
from budgets.locking import lock_pool
from budgets.models import Account, Allocation, Pool, Remark, Request
from gpuportal.core import audit, clock
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.lib.durations import HOUR
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import notify

from .accounts import require_place_in
from .checks import check_fundable, check_period, checked_amount, checked_funding_code, checked_text
from .notifying import ask_deciders, remark_above, tell_of_step
from .standing_grants import approve_at_once, grant_if_covered


@transaction.atomic
def submit_request(
    *,
    actor: User,
    account: Account,
    pool: Pool,
    period: Period,
    gpu_hours: Decimal | float,
    purpose: str = "",
    kind: str = Request.Kind.NEW,
    based_on: Allocation | None = None,
    new_project: str = "",
    funding_code: str = "",
    draft: bool = False,
) -> Request:
    """Ask the parent account, or save a `draft`.

    Anyone can propose a `new_project`. `account` is then the one that it is to be made in.
    """
    pool = lock_pool(pool.pk)
    account.refresh_from_db()
    require(
        bool(new_project) or permissions.is_member(actor, account),
        f"Only people in {account} can ask for it.",
    )

    request = Request(
        kind=kind,
        based_on=based_on,
        account=account,
        new_project=new_project,
        pool=pool,
        requester=actor,
    )
    _check_subject(request)
    _set_funding_code(request, funding_code)
    set_figures(request, period, gpu_hours, purpose)
    audit.record("request.create", request, actor=actor, gpu_seconds=request.gpu_seconds, period=str(period))
    if not draft:
        send(request, "asked for")
    return request


@transaction.atomic
def edit_request(
    *,
    actor: User,
    request: Request,
    period: Period | None = None,
    gpu_hours: Decimal | float | None = None,
    purpose: str | None = None,
    new_project: str | None = None,
    funding_code: str | None = None,
    draft: bool = False,
    version: int | None = None,
) -> Request:
    """Change an open request and send it to its deciders, unless it is a draft and is to stay one."""
    require(actor == request.requester, "Only the person who asked can edit a request.")
    request = reread(request, version, *Request.OPEN)
    was_draft = request.state == Request.State.DRAFT
    if draft and not was_draft:
        raise Refused("This request has been sent, so it cannot become a draft again.")
    if new_project is not None:
        if not request.new_project:
            raise Refused(
                "This request proposes no project, so it has no name to change.", field="new_project"
            )
        request.new_project = checked_text(new_project, "new_project", needed_because="Give it a name.")
    _check_subject(request)
    if funding_code is not None:
        _set_funding_code(request, funding_code)
    set_figures(
        request,
        period or request.period,
        request.gpu_seconds / HOUR if gpu_hours is None else gpu_hours,
        request.purpose if purpose is None else purpose,
    )
    audit.record(
        "request.edit", request, actor=actor, gpu_seconds=request.gpu_seconds, period=str(request.period)
    )
    if not draft:
        send(request, "asked for" if was_draft else "now asks for")
    return request


@transaction.atomic
def withdraw_request(*, actor: User, request: Request) -> Request:
    require(actor == request.requester, "Only the person who asked can withdraw a request.")
    request = reread(request, None, *Request.OPEN)
    take_step(request, Request.State.WITHDRAWN, actor, "withdrew it")
    if request.sent_at:
        tell_of_step(request, actor, f"withdrew the request for {request.path}", "")
    return request


def may_comment(user: User, request: Request) -> bool:
    is_party = user == request.requester or permissions.is_involved(user, request.account)
    return is_party or (request.is_open and user in permissions.deciders_of(request).people)


@transaction.atomic
def comment(*, actor: User, request: Request, text: str) -> Remark:
    require(may_comment(actor, request), "Only the account's people and the managers above it can comment.")
    text = checked_text(text, "text", needed_because="Write something first.")
    remark = Remark.objects.create(request=request, author=actor, text=text)
    audit.record("request.comment", request, actor=actor)
    if request.sent_at:
        others = {request.requester, *permissions.deciders_of(request).people} - {actor}
        summary = f"{actor} commented on the request for {request.path}: {text}"
        notify(others, Notification.Kind.REQUEST_COMMENT, summary, link=request.get_absolute_url())
    return remark


def reread(request: Request, version: int | None, *states: Request.State) -> Request:
    """Lock the pool, reread the request and check its state and version, since the page may be stale."""
    lock_pool(request.pool_id)
    request = Request.objects.select_related("account__parent", "pool", "requester").get(pk=request.pk)
    if request.state not in states:
        now_is = {
            Request.State.DRAFT: "has not been sent",
            Request.State.LAPSED: "has lapsed, since its time went by undecided",
            Request.State.CHANGES_ASKED: f"was sent back for changes by {request.decided_by}",
        }.get(Request.State(request.state), f"was already {request.state} by {request.decided_by}")
        raise Conflict(f"Nothing was changed: this request {now_is}.")
    if version not in (None, request.version):
        raise Conflict("Nothing was changed: the request was edited after you opened it. Read it again.")
    return request


def set_figures(request: Request, period: Period, gpu_hours: Decimal | float, purpose: str) -> None:
    check_period(period)
    check_fits_its_basis(request, period)
    request.first_day, request.last_day = period.first_day, period.last_day
    request.gpu_seconds = checked_amount(gpu_hours, request.pool, period)
    request.purpose = checked_text(purpose, "purpose")
    request.version += 1 if request.pk else 0
    request.save()


def send(request: Request, step: str) -> None:
    if not request.purpose:
        raise Refused("Say what the hours are for.", field="purpose")
    request.state, request.sent_at = Request.State.PENDING, clock.now()
    request.decided_by, request.decided_at, request.decision_reason = None, None, ""
    request.escalated_to, request.escalated_at = None, None
    approval = grant_if_covered(request)
    request.save()
    Remark.objects.create(request=request, author=request.requester, step=f"{step} {request.summary}")
    if approval:
        approve_at_once(request, approval)
    else:
        ask_deciders(request)


def take_step(request: Request, state: Request.State, actor: User, step: str, reason: str = "") -> None:
    request.state, request.decision_reason = state, reason
    request.decided_by, request.decided_at = actor, clock.now()
    request.version += 1
    request.save()
    own = state != Request.State.WITHDRAWN and actor == request.requester
    step += ", on their own request, as the only manager at the root" if own else ""
    capacity = permissions.deciders_of(request).capacity_of(actor)
    step += f", {capacity}" if capacity else ""
    Remark.objects.create(request=request, author=actor, step=step, text=reason)
    remark_above(request, actor)
    if (waiting := request.passed_up_from) and state != Request.State.APPROVED:
        step = f"changed the request that was passed up for this, which is now {state.label.lower()}"
        Remark.objects.create(request=waiting, author=actor, step=step, text=reason)
    details = {"decided_own_request": own} | ({"capacity": capacity} if capacity else {})
    audit.record(f"request.{state}", request, actor=actor, reason=reason, **details)


def require_no_booking(request: Request) -> None:
    """For all that works on days and hours. So nothing here can approve a booking without its nodes."""
    if request.is_booking:
        raise Refused(
            "A booking has GPUs and times. Use its page, or the API's booking-requests/.", field="kind"
        )


def check_fits_its_basis(request: Request, period: Period) -> None:
    if request.based_on is None:
        return
    basis = request.based_on.period
    if request.kind == Request.Kind.TOP_UP and not period.lies_within(basis):
        field = "first_day" if period.first_day < basis.first_day else "last_day"
        raise Refused(f"A top-up lies within its allocation's period, {basis}.", field=field)
    is_running = request.based_on.ends_at > clock.now()
    if (
        request.kind == Request.Kind.EXTENSION
        and is_running
        and period.first_day != basis.last_day + timedelta(1)
    ):
        raise Refused(
            f"An extension starts the day after its allocation's period, {basis}.", field="first_day"
        )


def _set_funding_code(request: Request, code: str) -> None:
    request.funding_code = checked_funding_code(code)
    if request.funding_code and request.adds_to_its_basis:
        raise Refused(
            "A top-up or an extension has its allocation's code. For another, make a new request.",
            field="funding_code",
        )


def _check_subject(request: Request) -> None:
    require_no_booking(request)
    basis = request.based_on
    if request.kind not in Request.Kind.values or (request.kind == Request.Kind.NEW) != (basis is None):
        raise Refused(
            "A top-up, an extension or a renewal, and only those, name an allocation.", field="based_on"
        )
    if basis and (
        request.new_project or (basis.account_id, basis.pool_id) != (request.account_id, request.pool_id)
    ):
        raise Refused(f"{basis} is that of {basis.account} in {basis.pool}.", field="based_on")
    if basis and request.kind != Request.Kind.RENEWAL and basis.state == "ended" and not request.reopens:
        raise Refused("That allocation has ended. Ask for a renewal instead.", field="based_on")

    if not request.new_project:
        check_fundable(request.account)
        return
    if "/" in request.new_project or len(request.new_project) > Account.LONGEST_NAME:
        raise Refused(
            f"A name has at most {Account.LONGEST_NAME} characters, and no slash.", field="new_project"
        )
    try:
        require_place_in(request.account, Account(name=request.new_project))
    except Refused as refusal:
        raise Refused(str(refusal), field="new_project") from refusal
