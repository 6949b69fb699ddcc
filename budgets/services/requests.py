"""Asking for GPU-hours, and deciding."""

from decimal import Decimal

from django.db import transaction

from budgets import roles
from budgets.locking import lock_pool
from budgets.models import Account, Allocation, Pool, Request
from budgets.periods import Period
from gpuportal.core import audit, clock
from gpuportal.core.amounts import format_hours
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import Notification, User
from gpuportal.core.notifications import notify

from .allocations import allocate
from .checks import check_fundable, check_period, checked_amount, checked_text

LONGEST_KEY = 100


@transaction.atomic
def submit_request(
    *,
    actor: User,
    account: Account,
    pool: Pool,
    period: Period,
    gpu_hours: Decimal | float,
    purpose: str,
    submission_key: str = "",
) -> Request:
    """Ask the parent account. Repeating a `submission_key` returns the request that it first made."""
    pool = lock_pool(pool.pk)
    account.refresh_from_db()
    require(roles.is_member(actor, account), f"Only people in {account} can ask for it.")
    if len(submission_key) > LONGEST_KEY:
        raise Refused(f"An idempotency key has at most {LONGEST_KEY} characters.")
    if submission_key and (earlier := actor.requests.filter(submission_key=submission_key).first()):
        return earlier

    check_fundable(account)
    check_period(period)
    request = Request.objects.create(
        account=account,
        pool=pool,
        requester=actor,
        first_day=period.first_day,
        last_day=period.last_day,
        gpu_seconds=checked_amount(gpu_hours, pool, period),
        purpose=checked_text(purpose, "purpose", needed_because="Say what the hours are for."),
        submission_key=submission_key,
    )
    audit.record("request.submit", request, actor=actor, gpu_seconds=request.gpu_seconds, period=str(period))
    notify(
        (person for person in roles.Managers().deciding(account, actor).people if person != actor),
        Notification.Kind.REQUEST_WAITING,
        f"{actor} asks for {format_hours(request.gpu_seconds)} GPU-hours of {pool} for {account}.",
        link=request.get_absolute_url(),
    )
    return request


@transaction.atomic
def approve_request(
    *,
    actor: User,
    request: Request,
    version: int | None = None,
    period: Period | None = None,
    gpu_hours: Decimal | float | None = None,
    reason: str = "",
) -> Allocation:
    """Grant what was asked, or other figures. `version` is that of the request as the manager saw it."""
    request = _pending(request, version)
    _require_decider(actor, request)
    period = period or request.period
    check_period(period, may_have_begun=period.first_day >= request.first_day)
    gpu_seconds = (
        request.gpu_seconds if gpu_hours is None else checked_amount(gpu_hours, request.pool, period)
    )
    reason = checked_text(reason, "reason")

    allocation = allocate(
        actor, request.account, request.pool, period, gpu_seconds, note=reason, request=request
    )
    _close(request, Request.State.APPROVED, actor, reason)
    _tell_requester(
        request, f"approved {format_hours(gpu_seconds)} GPU-hours for {request.account}, {period}"
    )
    return allocation


@transaction.atomic
def refuse_request(*, actor: User, request: Request, reason: str, version: int | None = None) -> Request:
    request = _pending(request, version)
    _require_decider(actor, request)
    reason = checked_text(reason, "reason", needed_because="Give a reason for the refusal.")
    _close(request, Request.State.REFUSED, actor, reason)
    _tell_requester(request, f"refused your request for {request.account}")
    return request


@transaction.atomic
def withdraw_request(*, actor: User, request: Request) -> Request:
    require(actor == request.requester, "Only the person who asked can withdraw a request.")
    request = _pending(request, version=None)
    _close(request, Request.State.WITHDRAWN, actor, "")
    return request


def _pending(request: Request, version: int | None) -> Request:
    """Lock, then reread: the request in hand may be from a page opened long ago."""
    lock_pool(request.pool_id)
    request = Request.objects.select_related("account", "pool", "requester").get(pk=request.pk)
    if request.state != Request.State.PENDING:
        raise Conflict(
            f"Nothing was changed: this request was already {request.state} by {request.decided_by}."
        )
    if version not in (None, request.version):
        raise Conflict("Nothing was changed: the request was edited after you opened it. Read it again.")
    return request


def _require_decider(actor: User, request: Request) -> None:
    deciders = roles.Managers().deciding(request.account, request.requester)
    if actor == request.requester:
        require(actor in deciders.people, "Nobody decides their own request.")
    require(actor in deciders.people, f"This request is for a manager of {deciders.account} to decide.")


def _close(request: Request, state: Request.State, actor: User, reason: str) -> None:
    request.state, request.decision_reason = state, reason
    request.decided_by, request.decided_at = actor, clock.now()
    request.version += 1
    request.save()
    own = state != Request.State.WITHDRAWN and actor == request.requester
    audit.record(f"request.{state}", request, actor=actor, reason=reason, decided_own_request=own)


def _tell_requester(request: Request, what: str) -> None:
    if request.decided_by != request.requester:
        text = f"{request.decided_by} {what}. {request.decision_reason}".strip()
        notify([request.requester], Notification.Kind.REQUEST_DECIDED, text, link=request.get_absolute_url())
