"""A group's standing approval in one pool: its terms, what it has granted, and the form that sets it."""

from typing import Any

from django.contrib import messages
from django.db.models import Q, Sum
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from budgets import permissions
from budgets.accounting import midnights
from budgets.forms.delegating import StandingApprovalForm
from budgets.forms.fields import as_typed
from budgets.models import Account, Pool, StandingApproval
from budgets.selectors.standing_approvals import grants_in, standing_approvals
from budgets.services.standing_approvals import end_standing_approval, set_standing_approval
from gpuportal.core.lib.durations import HOUR
from gpuportal.core.web.pages import PageRequest, page_of, posted, refusal_as_message, refusal_on

from .choosing import chosen_pool


def standing_approval(request: PageRequest, pk: int) -> HttpResponse:
    account, pool = get_object_or_404(Account, pk=pk, is_project=False), chosen_pool(request)
    if pool is None:
        return render(request, "no_pool.html", {"title": "Standing approval"})
    approval = standing_approvals().filter(account=account, pool=pool).first()
    form = StandingApprovalForm(posted(request), initial=_initial(approval or StandingApproval()))
    if form.is_valid():
        with refusal_on(form):
            set_standing_approval(actor=request.user, account=account, pool=pool, **form.cleaned_data)
            messages.success(request, "It is in force. Requests that already wait are still yours to decide.")
            return _back_to(account, pool)
    context = {
        "account": account,
        "pool": pool,
        "approval": approval,
        "form": form if permissions.manages(request.user, account) and not account.archived_at else None,
    }
    return render(request, "budgets/standing_approval.html", context | _granted(request, approval))


@require_POST
def end(request: PageRequest, pk: int) -> HttpResponse:
    approval = get_object_or_404(standing_approvals(), pk=pk)
    with refusal_as_message(request):
        end_standing_approval(actor=request.user, approval=approval)
        messages.success(request, "Ended. What it has granted stays granted.")
    return _back_to(approval.account, approval.pool)


def _initial(approval: StandingApproval) -> dict[str, Any]:
    hours = {"gpu_hours": approval.gpu_seconds, "starter_gpu_hours": approval.starter_gpu_seconds}
    return vars(approval) | {name: as_typed(seconds / HOUR) for name, seconds in hours.items() if seconds}


def _granted(request: PageRequest, approval: StandingApproval | None) -> dict[str, Any]:
    if approval is None:
        return {}
    period = approval.period_around(midnights.today())
    by_child = (
        grants_in(approval, period)
        .filter(parent=approval.account)
        .values("allocation__account", "allocation__account__path")
        .annotate(
            asked=Sum("gpu_seconds", filter=~Q(request=None), default=0),
            starter=Sum("gpu_seconds", filter=Q(request=None), default=0),
        )
    )
    return {"period": period, "page": page_of(request, by_child.order_by("allocation__account__path"))}


def _back_to(account: Account, pool: Pool) -> HttpResponse:
    return redirect(reverse("standing-approval", args=[account.pk], query={"pool": pool.name}))
