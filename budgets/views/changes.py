"""Granting, cutting, handing back, transferring and lending."""

from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone

from budgets import roles
from budgets.balances import balance_of
from budgets.forms.allocations import CutForm, GrantForm, HandBackForm, LoanForm, TransferForm
from budgets.models import Account, Allocation
from budgets.room import room_in
from budgets.services import adjusting, allocations, moving
from budgets.services.checks import check_period, checked_amount
from gpuportal.core import clock
from gpuportal.core.amounts import format_gpus, format_hours
from gpuportal.core.errors import Refused, require
from gpuportal.core.pages import PageRequest, posted, refusal_on, render_form, render_live

USUAL_LOAN = timedelta(days=6)


def grant(request: PageRequest, pk: int) -> HttpResponse:
    account = get_object_or_404(Account, pk=pk)
    require(roles.may_fund(request.user, account), f"Only a manager of its parent can grant to {account}.")
    form = GrantForm(posted(request))
    if request.htmx:
        return render_live(request, "budgets/grant.html", _fit(account, form))
    if form.is_valid():
        with refusal_on(form):
            allocation = allocations.grant(actor=request.user, account=account, **form.arguments())
            messages.success(request, "Granted.")
            return redirect(allocation)
    return render_live(request, "budgets/grant.html", {"form": form, "account": account})


def cut(request: PageRequest, pk: int) -> HttpResponse:
    allocation = _to_fund(request, pk)
    form = CutForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            allocations.cut_allocation(actor=request.user, allocation=allocation, **form.cleaned_data)
            messages.success(request, "Cut from now on.")
            return redirect(allocation)
    lead = f"{_weight_now(allocation)} A cut counts from now. Running slices still stand, and are charged."
    title = f"Cut the allocation of {allocation.account}"
    return render_form(request, form, title=title, button="Cut", lead=lead, back=allocation)


def hand_back(request: PageRequest, pk: int) -> HttpResponse:
    allocation = _to_give_up(request, pk)
    form = HandBackForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            moving.hand_back(actor=request.user, allocation=allocation, **form.cleaned_data)
            messages.success(request, f"Handed back to {allocation.account.parent}.")
            return redirect(allocation)
    title = f"Hand back hours of {allocation.account}"
    return render_form(
        request, form, title=title, button="Hand back", lead=_movable(allocation), back=allocation
    )


def transfer(request: PageRequest, pk: int) -> HttpResponse:
    allocation = _to_fund(request, pk)
    form = TransferForm(posted(request), account=allocation.account)
    if form.is_valid():
        with refusal_on(form):
            received = moving.transfer(actor=request.user, allocation=allocation, **form.cleaned_data)
            messages.success(
                request, f"Transferred {format_hours(received.granted)} GPU-hours to {received.account}."
            )
            return redirect(received)
    title = f"Transfer hours of {allocation.account}"
    return render_form(
        request, form, title=title, button="Transfer", lead=_movable(allocation), back=allocation
    )


def lend(request: PageRequest, pk: int) -> HttpResponse:
    allocation = _to_give_up(request, pk)
    initial = {"last_day": min(timezone.localdate() + USUAL_LOAN, allocation.period.last_day)}
    form = LoanForm(posted(request), account=allocation.account, initial=initial)
    if form.is_valid():
        with refusal_on(form):
            moving.lend(actor=request.user, allocation=allocation, **form.arguments())
            messages.success(request, "Lent. It comes back by itself after the last day.")
            return redirect(allocation)
    lead = f"{_weight_now(allocation)} The other account gets a larger share on those days, but no hours."
    title = f"Lend weight of {allocation.account}"
    return render_form(request, form, title=title, button="Lend", lead=lead, back=allocation)


def _fit(account: Account, form: GrantForm) -> dict[str, Any]:
    """What the parent has left in the period typed so far, and whether the amount would fit."""
    form.fields["gpu_hours"].required = False
    if not form.is_valid() or account.parent is None:
        return {}
    typed = form.arguments()
    pool, period, gpu_hours = typed["pool"], typed["period"], typed["gpu_hours"]
    try:
        check_period(period)
        gpu_seconds = 0 if gpu_hours is None else checked_amount(gpu_hours, pool, period)
    except Refused as refusal:
        return {"problem": str(refusal)}
    room = room_in(account.parent, pool, period)
    return {
        "room": room,
        "most_weight": period.weight_of(room.most_gpu_seconds),
        "weight": period.weight_of(gpu_seconds),
        "problem": gpu_seconds and room.shortfall(gpu_seconds),
    }


def _weight_now(allocation: Allocation) -> str:
    return f"Its weight is {format_gpus(balance_of(allocation).weight)}."


def _to_fund(request: PageRequest, pk: int) -> Allocation:
    allocation = get_object_or_404(Allocation, pk=pk)
    require(
        roles.may_fund(request.user, allocation.account),
        f"That is for a manager of {allocation.account.parent}.",
    )
    return allocation


def _to_give_up(request: PageRequest, pk: int) -> Allocation:
    allocation = get_object_or_404(Allocation, pk=pk)
    require(
        roles.may_give_up(request.user, allocation.account),
        f"That is for those who run {allocation.account}.",
    )
    return allocation


def _movable(allocation: Allocation) -> str:
    most = format_hours(adjusting.movable(allocation, clock.now()))
    return f"About {most} GPU-hours can be moved, from now on. The same part of the weight goes with them."
