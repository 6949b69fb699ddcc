"""Use against each allocation, and granting and cutting."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from budgets import roles
from budgets.filters import AllocationFilter
from budgets.forms import CutForm, GrantForm
from budgets.models import Account, Allocation
from budgets.services import allocations
from budgets.use import balance_of, balances
from gpuportal.core.errors import require
from gpuportal.core.pages import PageRequest, page_of, posted, refusal_on, render_form, render_live
from scheduling.models import Run

from .choosing import chosen_pool


def allocation_list(request: PageRequest) -> HttpResponse:
    pool = chosen_pool(request)
    if pool is None:
        return render(request, "no_pool.html", {"title": "Budgets"})
    rows = pool.allocations.order_by("account__path", "starts_at")
    page = page_of(request, AllocationFilter({"ended": "false"} | request.GET.dict(), rows).qs)
    context = {"pool": pool, "page": page, "balances": balances(page.object_list)}  # type: ignore[arg-type]
    return render_live(request, "budgets/allocations.html", context)


def allocation_page(request: PageRequest, pk: int) -> HttpResponse:
    allocation = get_object_or_404(Allocation.objects.select_related("account", "pool"), pk=pk)
    page = page_of(request, allocation.entries.select_related("actor").order_by("-id"))
    runs = Run.objects.select_related("job").in_bulk({entry.run_id for entry in page if entry.run_id})
    balance = balance_of(allocation)
    context = {
        "allocation": allocation,
        "balance": balance,
        "not_yet_posted": balance.used - balance.allocation.charged,
        "page": page,
        "entries": [(entry, runs.get(entry.run_id)) for entry in page],
        "may_fund": roles.may_fund(request.user, allocation.account),
    }
    return render_live(request, "budgets/allocation.html", context)


def grant(request: PageRequest, pk: int) -> HttpResponse:
    account = get_object_or_404(Account, pk=pk)
    require(roles.may_fund(request.user, account), f"Only a manager of its parent can grant to {account}.")
    form = GrantForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            allocation = allocations.grant(actor=request.user, account=account, **form.arguments())
            messages.success(request, "Granted.")
            return redirect(allocation)
    return render_form(request, form, title=f"Grant hours to {account}", button="Grant", back=account)


def cut(request: PageRequest, pk: int) -> HttpResponse:
    allocation = get_object_or_404(Allocation, pk=pk)
    require(
        roles.may_fund(request.user, allocation.account),
        "Only a manager of the parent can cut an allocation.",
    )
    form = CutForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            allocations.cut_allocation(actor=request.user, allocation=allocation, **form.cleaned_data)
            messages.success(request, "Cut from now on.")
            return redirect(allocation)
    lead = "It takes effect now. Slices that are running still stand, and are charged."
    title = f"Cut the allocation of {allocation.account}"
    return render_form(request, form, title=title, button="Cut", lead=lead, back=allocation)
