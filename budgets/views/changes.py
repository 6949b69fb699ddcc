"""Granting, cutting, handing back, transferring, lending and recalling."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from budgets import permissions
from budgets.accounting.capacity import room_in
from budgets.forms.allocations import CutForm, GrantForm, HandBackForm, LoanForm, RecallForm, TransferForm
from budgets.forms.fields import ChangeForm
from budgets.models import Account, Allocation
from budgets.selectors.balances import balance_of
from budgets.selectors.loans import loans_ahead
from budgets.services import adjusting, allocations, loans, moving
from budgets.services.checks import check_period, checked_amount
from budgets.views.choosing import usual_pool
from gpuportal.core import clock
from gpuportal.core.errors import Refused, require
from gpuportal.core.lib.amounts import format_gpus, format_most_hours
from gpuportal.core.web.pages import PageRequest, posted, refusal_on, render_live

from .previewing import change_page, result_of

USUAL_LOAN = timedelta(days=6)


def grant(request: PageRequest, pk: int) -> HttpResponse:
    account = get_object_or_404(Account, pk=pk)
    require(
        permissions.may_fund(request.user, account), f"Only a manager of its parent can grant to {account}."
    )
    form = GrantForm(posted(request), initial={"pool": usual_pool(request)})
    if request.htmx:
        context = _fit(account, form)
        if context.get("weight") and not context["problem"]:
            change, pool = partial(allocations.grant, account=account), form.cleaned_data["pool"]
            context |= result_of(request, form, change, pool)
        return render_live(request, "budgets/grant.html", context)
    if form.is_valid():
        with refusal_on(form):
            allocation = allocations.grant(actor=request.user, account=account, **form.arguments())
            messages.success(request, "Granted.")
            return redirect(allocation)
    return render_live(request, "budgets/grant.html", {"form": form, "account": account})


def cut(request: PageRequest, pk: int) -> HttpResponse:
    allocation = _to_fund(request, pk)
    return _page(
        request,
        CutForm(posted(request)),
        allocations.cut_allocation,
        allocation,
        title=f"Cut the allocation of {allocation.account}",
        lead=f"{_weight_now(allocation)} A cut counts from now. Running slices still stand, and are charged.",
        button="Cut",
        done="Cut from now on.",
    )


def hand_back(request: PageRequest, pk: int) -> HttpResponse:
    allocation = _to_give_up(request, pk)
    return _page(
        request,
        HandBackForm(posted(request)),
        moving.hand_back,
        allocation,
        title=f"Hand back hours of {allocation.account}",
        lead=_movable(allocation),
        button="Hand back",
        done=f"Handed back to {allocation.account.parent}.",
    )


def transfer(request: PageRequest, pk: int) -> HttpResponse:
    allocation = _to_fund(request, pk)
    return _page(
        request,
        TransferForm(posted(request), account=allocation.account, initial=request.GET.dict()),
        moving.transfer,
        allocation,
        title=f"Transfer hours of {allocation.account}",
        lead=_movable(allocation),
        button="Transfer",
        template="budgets/transfer.html",
        done="Transferred, as this new allocation.",
    )


def lend(request: PageRequest, pk: int) -> HttpResponse:
    allocation = _to_give_up(request, pk)
    ahead = allocation.period.from_today()
    initial = {"first_day": ahead.first_day, "last_day": min(ahead.first_day + USUAL_LOAN, ahead.last_day)}

    def lend_and_stay(**arguments: Any) -> Allocation:
        loans.lend(**arguments)
        return allocation

    return _page(
        request,
        LoanForm(posted(request), account=allocation.account, initial=initial),
        lend_and_stay,
        allocation,
        title=f"Lend weight of {allocation.account}",
        lead=f"{_weight_now(allocation)} The other account gets a larger share on those days, but no hours.",
        button="Lend",
        done="Lent. It comes back by itself after the last day.",
    )


def recall(request: PageRequest, pk: int) -> HttpResponse:
    allocation = _to_give_up(request, pk)
    lent = [loan for loan in loans_ahead(allocation) if loan.is_lent]
    borrowers, period = [loan.other.pk for loan in lent], lent[0].period if lent else allocation.period
    initial = vars(period.from_today()) | request.GET.dict()
    return _page(
        request,
        RecallForm(posted(request), account=allocation.account, borrowers=borrowers, initial=initial),
        loans.recall_loan,
        allocation,
        title=f"Recall a loan of {allocation.account}",
        lead="What is lent on these days comes back. The borrower's running slices still stand.",
        button="Recall",
        done="Recalled.",
    )


def _page(
    request: PageRequest,
    form: ChangeForm,
    service: Callable[..., Allocation],
    allocation: Allocation,
    **words: Any,
) -> HttpResponse:
    change = partial(service, allocation=allocation)
    return change_page(request, form, change, pool=allocation.pool, back=allocation, **words)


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
    sentences = [f"Its weight is {format_gpus(balance_of(allocation).weight)}."]
    for loan in loans_ahead(allocation):
        verb, side = ("lends", "to") if loan.is_lent else ("borrows", "from")
        sentences.append(f"It {verb} {format_gpus(loan.weight)} {side} {loan.other}, {loan.period}.")
    return " ".join(sentences)


def _to_fund(request: PageRequest, pk: int) -> Allocation:
    allocation = get_object_or_404(Allocation, pk=pk)
    require(
        permissions.may_fund(request.user, allocation.account),
        f"That is for a manager of {allocation.account.parent}.",
    )
    return allocation


def _to_give_up(request: PageRequest, pk: int) -> Allocation:
    allocation = get_object_or_404(Allocation, pk=pk)
    require(
        permissions.may_give_up(request.user, allocation.account),
        f"That is for those who run {allocation.account}.",
    )
    return allocation


def _movable(allocation: Allocation) -> str:
    most = format_most_hours(adjusting.movable(allocation, clock.now()))
    return f"About {most} GPU-hours can be moved, from now on. The same part of the weight goes with them."
