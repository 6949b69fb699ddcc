"""What a standing approval grants by itself. Callers hold the pool's lock, so no two count the same hours."""

from datetime import timedelta

from django.db import transaction

from budgets import permissions
from budgets.accounting import midnights
from budgets.accounting.periods import Period
from budgets.models import Account, Allocation, Remark, Request, StandingApproval, StandingGrant
from budgets.money.funding_codes import code_if_approved
from budgets.selectors.standing_approvals import cover_of, grants_in, lapsed_because, standing_approvals
from gpuportal.core import audit, clock
from gpuportal.core.errors import Refused
from gpuportal.core.lib.amounts import format_gpu_hours
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import tell

from .allocations import allocate
from .notifying import remark_above, tell_account, tell_of_step


def grant_if_covered(request: Request) -> StandingApproval | None:
    """Grant just what is asked, and return the approval that did. Otherwise set `waits_because`.

    The caller saves the request.
    """
    request.waits_because = ""
    if request.based_on_id:
        request.based_on = Allocation.objects.get(pk=request.based_on_id)  # it was read before the lock
    if (cover := cover_of(request)) is None:
        return None
    approval = cover.approval
    try:
        if cover.obstacle:
            raise Refused(cover.obstacle)
        with transaction.atomic():
            request.allocation = allocate(
                None,
                request.account,
                request.pool,
                request.period,
                request.gpu_seconds,
                note=f"By the standing approval that {approval.set_by} set.",
                into=request.adds_to,
                funding_code=code_if_approved(request),
            )
    except Refused as refusal:
        request.waits_because = f"{approval} did not grant it. {refusal}"
        return None
    StandingGrant.objects.create(
        parent=approval.account,
        allocation=request.allocation,
        request=request,
        day=cover.day,
        gpu_seconds=cover.gpu_seconds,
    )
    request.approved_first_day, request.approved_last_day = request.first_day, request.last_day
    request.approved_gpu_seconds, request.by_standing_approval = request.gpu_seconds, True
    return approval


def approve_at_once(request: Request, approval: StandingApproval) -> None:
    """Close a request that `grant_if_covered` has granted, and tell of it."""
    assert request.allocation is not None
    request.state, request.decision_reason = Request.State.APPROVED, "Granted at once, by standing approval."
    request.decided_by, request.decided_at = approval.set_by, clock.now()
    request.version += 1
    request.save()
    figures = f"{format_gpu_hours(request.gpu_seconds)} of {request.pool}"
    step = f"granted {figures} to {request.account}, {request.period}"
    remarked = f"{step}, by the standing approval that {approval.set_by} set"
    for story in filter(None, [request, request.passed_up_from]):
        Remark.objects.create(request=story, step=remarked)
    remark_above(request, None)
    audit.record("request.approved", request, actor=None, standing_approval_of=approval.set_by.username)
    tell_of_step(request, approval, step, "")
    tell_account(request.allocation, approval, step, "", but=request.requester)


def grant_starters(project: Account, creator: User) -> None:
    """Give a project that has just been made its starter in each pool that has one."""
    for approval in standing_approvals().filter(account=project.parent_id, starter_gpu_seconds__gt=0):
        grant_starter(approval, project, creator)


def grant_starter(approval: StandingApproval, project: Account, creator: User) -> None:
    """The project is made whether or not it gets one. Its creator and the managers are told which."""
    told = {creator, *permissions.people_in(approval.account)}
    try:
        period = _allocate_starter(approval, project)
    except Refused as refusal:
        text = f"{project} got no starter allocation in {approval.pool}. {refusal}"
    else:
        hours = format_gpu_hours(approval.starter_gpu_seconds)
        text = f"{project} got a starter allocation: {hours} of {approval.pool}, {period}."
    tell(told, Notification.Kind.BUDGET_CHANGED, text, link=project.get_absolute_url())


@transaction.atomic
def _allocate_starter(approval: StandingApproval, project: Account) -> Period:
    if not approval.is_in_force:
        raise Refused(lapsed_because(approval))
    today, parent, gpu_seconds = midnights.today(), approval.account, approval.starter_gpu_seconds
    given = grants_in(approval, approval.period_around(today)).filter(parent=parent, request=None).count()
    if given >= approval.most_starters:
        raise Refused(f"{parent} gives at most {approval.most_starters} a {approval.every}.")
    period = Period(today, today + timedelta(days=approval.starter_days - 1))
    note = f"A starter, by the standing approval that {approval.set_by} set."
    allocation = allocate(None, project, approval.pool, period, gpu_seconds, note=note)
    StandingGrant.objects.create(parent=parent, allocation=allocation, day=today, gpu_seconds=gpu_seconds)
    audit.record("allocation.starter", allocation, actor=None, set_by=approval.set_by.username)
    return period
