"""Whether a standing approval covers a request, and how much of one is used."""

from dataclasses import dataclass
from datetime import date, timedelta

from django.db.models import Count, QuerySet, Sum

from budgets import permissions
from budgets.accounting import midnights
from budgets.accounting.periods import Period
from budgets.models import Request, StandingApproval, StandingGrant
from budgets.money.funding_codes import default_code
from gpuportal import limits
from gpuportal.core.lib.amounts import format_gpu_hours, format_hours, format_most_hours

from .balances import balance_of

Kind = Request.Kind
# Any other kind is a manager's to decide, whatever its size.
COVERED_KINDS = (Kind.NEW, Kind.TOP_UP, Kind.EXTENSION, Kind.RENEWAL)


@dataclass(frozen=True)
class Cover:
    """What a request would take of its parent's standing approval. The parent must also have room."""

    approval: StandingApproval
    day: date
    gpu_seconds: int
    # Why it is not covered, or "".
    obstacle: str


def standing_approvals() -> QuerySet[StandingApproval]:
    return StandingApproval.objects.with_force().select_related("account", "pool", "set_by")


def cover_of(request: Request) -> Cover | None:
    """None if no standing approval is meant for it. The request need not be saved."""
    if request.kind not in COVERED_KINDS or request.new_project:
        return None
    found = standing_approvals().filter(account=request.parent, pool=request.pool, gpu_seconds__gt=0)
    if (approval := found.first()) is None:
        return None

    day, carried = request.first_day, 0
    if basis := request.adds_to:
        # Hours that join an allocation can be spent as soon as it runs, whatever days they are asked for.
        day = max(midnights.today(), basis.period.first_day)
        if request.kind == Kind.EXTENSION:
            carried = max(0, balance_of(basis).left)
    obstacle = (
        _whose_obstacle(approval, request)
        or _code_obstacle(request)
        or _dates_obstacle(approval, request)
        or _amount_obstacle(approval, request, approval.period_around(day), carried)
    )
    return Cover(approval, day, request.gpu_seconds + carried, obstacle)


def grants_in(approval: StandingApproval, period: Period) -> QuerySet[StandingGrant]:
    """In its pool, by any group."""
    return StandingGrant.objects.filter(
        allocation__pool=approval.pool_id, day__range=(period.first_day, period.last_day)
    )


def lapsed_because(approval: StandingApproval) -> str:
    return f"{approval.set_by}, who set it, no longer manages {approval.account}."


def _whose_obstacle(approval: StandingApproval, request: Request) -> str:
    if not approval.is_in_force:
        return lapsed_because(approval)
    if request.requester == approval.set_by or permissions.manages(request.requester, approval.account):
        return f"{request.requester} can set it, and nobody decides their own request."
    if not permissions.is_member(request.requester, request.account):
        return f"{request.requester} is not in {request.account}."
    return ""


def _code_obstacle(request: Request) -> str:
    """Otherwise a member could bill any grant, with nobody looking."""
    if request.funding_code and request.funding_code != default_code(request):
        return "It names another funding code than the usual one, and that is for a manager to decide."
    return ""


def _dates_obstacle(approval: StandingApproval, request: Request) -> str:
    present = approval.period_around(midnights.today())
    if request.first_day > approval.period_around(present.last_day + timedelta(days=1)).last_day:
        return f"It covers what starts in this {approval.every} or the next."
    # Otherwise each month's hours could be saved up for one month. A top-up prolongs nothing.
    if request.kind != Kind.TOP_UP and request.period.days > approval.longest_days:
        return f"It covers up to {approval.longest_days} days at a time, and this is {request.period.days}."
    return ""


def _amount_obstacle(approval: StandingApproval, request: Request, period: Period, carried: int) -> str:
    own = grants_in(approval, period).filter(allocation__account=request.account).exclude(request=None)
    so_far = own.aggregate(count=Count("id"), hours=Sum("gpu_seconds", default=0))
    left = max(0, approval.gpu_seconds - so_far["hours"])
    if request.gpu_seconds + carried > left:
        obstacle = (
            f"{request.account} has {format_most_hours(left)} of its "
            f"{format_gpu_hours(approval.gpu_seconds)} left for {period}."
        )
        if carried:
            obstacle += f" An extension counts with the {format_hours(carried)} unspent ones that it keeps."
        return obstacle
    if so_far["count"] >= limits.STANDING_GRANTS:
        return f"It has granted {request.account} {so_far['count']} requests for {period}, which is the most."
    return ""
