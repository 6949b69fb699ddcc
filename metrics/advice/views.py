"""The page of what a manager could move, and the simulation of a transfer."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST

from budgets import permissions
from budgets.forms.allocations import TransferForm
from budgets.models import Account, Allocation
from budgets.views.choosing import chosen_pool
from gpuportal.core.web.pages import PageRequest, refusal_on
from metrics.what_if.transfers import require_mover, start_transfer_what_if

from .transfers import advice_for


def advice(request: PageRequest, pk: int) -> HttpResponse:
    group, pool = get_object_or_404(Account, pk=pk, is_project=False), chosen_pool(request)
    if pool is None:
        return render(request, "no_pool.html", {"title": "What to move"})
    context = {
        "group": group,
        "pool": pool,
        "advice": advice_for(group, pool),
        "may_transfer": permissions.manages(request.user, group),
    }
    return render(request, "metrics/advice.html", context)


@require_POST
def transfer_what_if(request: PageRequest, pk: int) -> HttpResponse:
    allocation = get_object_or_404(Allocation, pk=pk)
    require_mover(request.user, allocation)
    form, started = TransferForm(request.POST, account=allocation.account), None
    del form.fields["reason"]
    if form.is_valid():
        with refusal_on(form):
            started = start_transfer_what_if(actor=request.user, allocation=allocation, **form.arguments())
    problems = [
        [f"{form[name].label}:", *errors] if name in form.fields else errors
        for name, errors in form.errors.items()
    ]
    return render(request, "metrics/_what_if.html", {"what_if": started, "problems": problems})
