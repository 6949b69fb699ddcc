"""Use against each allocation."""

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from budgets import permissions
from budgets.accounting.capacity import overcommitment
from budgets.filters import AllocationFilter
from budgets.forms.allocations import OutcomeForm
from budgets.models import Allocation, Outcome, Rate
from budgets.selectors.balances import Balance, balance_of, balances
from budgets.selectors.loans import loans_ahead
from budgets.selectors.projections import projection
from budgets.selectors.statements import statement, statement_rows, use_by_member
from budgets.services import outcomes
from budgets.views.choosing import chosen_pool
from gpuportal.core.errors import require
from gpuportal.core.web.exports import csv_response
from gpuportal.core.web.pages import PageRequest, page_of, posted, refusal_on, render_form, render_live
from metrics.idleness import idleness
from scheduling.live.regions import live
from scheduling.models import Run
from scheduling.selectors.snapshots import Hardware

EXPORTED = ["id", "account", "pool", "state", "first_day", "last_day", "weight"]
EXPORTED += ["granted_gpu_seconds", "used_gpu_seconds", "left_gpu_seconds"]


@live(shared=True)
def allocation_list(request: PageRequest) -> HttpResponseBase:
    pool = chosen_pool(request)
    if pool is None:
        return render(request, "no_pool.html", {"title": "Budgets"})
    rows = pool.allocations.order_by("account__path", "starts_at")
    filters = AllocationFilter({"ended": "false"} | request.GET.dict(), rows)
    if "csv" in request.GET:
        return csv_response("allocations", EXPORTED, map(_exported, balances(filters.qs)))
    page = page_of(request, filters.qs)
    context = {
        "pool": pool,
        "page": page,
        "balances": balances(page.object_list),  # type: ignore[arg-type]
        "overcommitment": overcommitment(pool, Hardware(pool).in_service),
    }
    return render_live(request, "budgets/allocations.html", context)


@live()
def allocation_page(request: PageRequest, pk: int) -> HttpResponse:
    balance = balance_of(get_object_or_404(Allocation, pk=pk))
    allocation, account = balance.allocation, balance.allocation.account
    page = page_of(request, allocation.entries.select_related("actor").order_by("-id"))
    runs = Run.objects.select_related("job").in_bulk({entry.run_id for entry in page if entry.run_id})
    context = {
        "allocation": allocation,
        "balance": balance,
        "projection": projection(balance),
        "idleness": idleness([allocation])[allocation.pk],
        "statement": statement(balance),
        "members": use_by_member(allocation),
        "rates": [
            rate for rate in allocation.rates.all() if rate.kind not in (Rate.Kind.SPENT, Rate.Kind.MOVE)
        ],
        "loans": loans_ahead(allocation),
        "outcomes": allocation.outcomes.order_by("id"),
        "requests": allocation.requests.order_by("id"),
        "page": page,
        "entries": [(entry, runs.get(entry.run_id)) for entry in page],
        "is_member": permissions.is_member(request.user, account),
        "is_involved": permissions.is_involved(request.user, account),
        "may_fund": permissions.may_fund(request.user, account),
        "may_give_up": permissions.may_give_up(request.user, account),
    }
    return render_live(request, "budgets/allocation.html", context)


def export_statement(request: PageRequest, pk: int) -> HttpResponseBase:
    rows = statement_rows(balance_of(get_object_or_404(Allocation, pk=pk)))
    return csv_response(f"statement-{pk}", ["at", "kind", "gpu_seconds", "by", "run", "note"], rows)


def add_outcome(request: PageRequest, pk: int) -> HttpResponse:
    allocation = get_object_or_404(Allocation, pk=pk)
    require(
        permissions.is_involved(request.user, allocation.account),
        "Only its own people report an account's outcomes.",
    )
    form = OutcomeForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            outcomes.record_outcome(actor=request.user, allocation=allocation, **form.cleaned_data)
            return redirect(allocation)
    lead = "Managers see it beside this account's next request."
    return render_form(request, form, title="Record an outcome", button="Record", lead=lead, back=allocation)


@require_POST
def remove_outcome(request: PageRequest, pk: int) -> HttpResponse:
    outcome = get_object_or_404(Outcome, pk=pk)
    outcomes.remove_outcome(actor=request.user, outcome=outcome)
    return redirect(outcome.allocation)


def _exported(balance: Balance) -> list[object]:
    allocation, period = balance.allocation, balance.allocation.period
    return [
        *(allocation.pk, allocation.account.path, allocation.pool.name, allocation.state),
        *(
            period.first_day,
            period.last_day,
            round(balance.weight, 4),
            allocation.granted,
            balance.used,
            balance.left,
        ),
    ]
