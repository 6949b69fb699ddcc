"""Asking for GPU-hours, and deciding."""

from decimal import Decimal
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from budgets import roles
from budgets.filters import RequestFilter
from budgets.forms import ApprovalForm, RequestForm
from budgets.models import Pool, Request
from budgets.room import room_in
from budgets.services import requests
from budgets.services.checks import check_period, checked_amount
from budgets.use import balances
from gpuportal.core.amounts import format_gpus
from gpuportal.core.clock import HOUR
from gpuportal.core.errors import Conflict
from gpuportal.core.pages import PageRequest, page_of, posted, refusal_as_message, refusal_on

EARLIER_ALLOCATIONS_SHOWN = 5


def request_list(request: PageRequest) -> HttpResponse:
    rows = Request.objects.select_related("account", "pool", "requester").order_by("-id")
    context = {
        "inbox": roles.inbox(request.user),
        "page": page_of(request, RequestFilter(request.GET, rows).qs),
    }
    return render(request, "budgets/requests.html", context)


def ask(request: PageRequest) -> HttpResponse:
    if not (Pool.objects.exists() and roles.own_accounts(request.user).exclude(parent=None).exists()):
        return render(request, "budgets/ask.html")
    form = RequestForm(posted(request), user=request.user, initial=request.GET.dict())
    if form.is_valid():
        with refusal_on(form):
            asked = requests.submit_request(actor=request.user, **form.arguments())
            messages.success(request, "Your request is sent.")
            return redirect(asked)
    return render(request, "budgets/ask.html", {"form": form})


@require_POST
def ask_preview(request: PageRequest) -> HttpResponse:
    """What the amount typed so far means, and who would decide."""
    form = RequestForm(request.POST, user=request.user)
    form.fields["purpose"].required = False
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        with refusal_on(form):
            asked = form.arguments()
            check_period(period := asked["period"])
            context["weight"] = period.weight_of(checked_amount(asked["gpu_hours"], asked["pool"], period))
            context |= {"period": period, "room": room_in(asked["account"].parent, asked["pool"], period)}
    if account := form.cleaned_data.get("account"):
        context["deciders"] = roles.Managers().deciding(account, request.user)
    return render(request, "budgets/_ask_preview.html", context)


def request_page(request: PageRequest, pk: int) -> HttpResponse:
    asked = get_object_or_404(Request.objects.select_related("account__parent", "pool", "requester"), pk=pk)
    form = ApprovalForm(posted(request), initial=_as_asked(asked))
    if request.method == "POST":
        with refusal_on(form):
            if _decide(request, asked, form):
                return redirect(asked)

    deciders = roles.Managers().deciding(asked.account, asked.requester)
    earlier = asked.account.allocations.filter(pool=asked.pool).exclude(request=asked).order_by("-ends_at")
    context = {
        "asked": asked,
        "form": form,
        "deciders": deciders,
        "may_decide": request.user in deciders.people,
        "earlier": balances(earlier[:EARLIER_ALLOCATIONS_SHOWN]),
    }
    if asked.state == Request.State.PENDING and asked.account.parent:
        room = room_in(asked.account.parent, asked.pool, asked.period)
        context |= {"room": room, "shortfall": room.shortfall(asked.gpu_seconds)}
    return render(request, "budgets/request.html", context)


@require_POST
def withdraw(request: PageRequest, pk: int) -> HttpResponse:
    asked = get_object_or_404(Request, pk=pk)
    with refusal_as_message(request):
        requests.withdraw_request(actor=request.user, request=asked)
        messages.success(request, "Your request is withdrawn.")
    return redirect(asked)


def _as_asked(asked: Request) -> dict[str, Any]:
    return {
        "first_day": min(max(asked.first_day, timezone.localdate()), asked.last_day),
        "last_day": asked.last_day,
        "gpu_hours": f"{round(Decimal(asked.gpu_seconds) / HOUR, 4).normalize():f}",
        "version": asked.version,
    }


def _decide(request: PageRequest, asked: Request, form: ApprovalForm) -> bool:
    """Return whether the form is done with. A conflict is told on the page as it now stands."""
    is_refusal = "refuse" in request.POST
    if is_refusal:
        for name in ("first_day", "last_day", "gpu_hours"):
            form.fields[name].required = False
    if not form.is_valid():
        return False
    try:
        if is_refusal:
            reason, version = form.cleaned_data["reason"], form.cleaned_data["version"]
            requests.refuse_request(actor=request.user, request=asked, reason=reason, version=version)
            messages.success(request, "Refused.")
        else:
            allocation = requests.approve_request(actor=request.user, request=asked, **form.arguments())
            weight = allocation.period.weight_of(allocation.granted)
            messages.success(request, f"Approved: {asked.account} gets a weight of {format_gpus(weight)}.")
    except Conflict as conflict:
        messages.error(request, str(conflict))
    return True
