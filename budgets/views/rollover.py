"""Planning the next period as one table."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render

from budgets.forms.allocations import RolloverForm
from budgets.forms.fields import as_typed
from budgets.models import Account
from budgets.rollover import sheets
from budgets.rollover.calendar import next_period
from budgets.rollover.table import Table
from budgets.services.rollover import apply_rollover, preview_rollover, require_planner
from gpuportal.core.lib.plurals import counted
from gpuportal.core.web.exports import csv_response
from gpuportal.core.web.pages import PageRequest, posted, refusal_on

from .choosing import chosen_pool


def rollover(request: PageRequest, pk: int) -> HttpResponseBase:
    account, pool = get_object_or_404(Account, pk=pk), chosen_pool(request)
    require_planner(request.user, account)
    if pool is None:
        return render(request, "no_pool.html", {"title": "Plan the next period"})

    form = RolloverForm(
        posted(request) or vars(next_period(account, pool)) | {"pool": pool.pk}, request.FILES
    )
    form.is_valid()
    context: dict[str, Any] = {"account": account, "form": form}
    if {"pool", "first_day", "last_day"} <= form.cleaned_data.keys():
        with refusal_on(form):
            if response := _act(request, account, form, context):
                return response
    return render(request, "budgets/rollover.html", context)


def _act(
    request: PageRequest, account: Account, form: RolloverForm, context: dict[str, Any]
) -> HttpResponseBase | None:
    """Put the table in the context, and do what the pressed button asks."""
    typed = form.arguments()
    plan = {"actor": request.user, "account": account, "pool": typed["pool"], "period": typed["period"]}
    weights = form.weights()
    table = preview_rollover(**plan, weights=weights)

    imported = None
    # A file that was chosen is meant, whichever button is pressed. Only an export leaves the page as it is.
    if sheet := "export" not in request.POST and typed.get("sheet"):
        imported, context["sheet_errors"] = sheets.read_weights(sheet, sheet.name, table)
        if context["sheet_errors"]:
            imported = None
        else:
            table = preview_rollover(**plan, weights=imported)
            context["imported_from"] = sheet.name
    elif "import" in request.POST and "sheet" not in form.errors:
        form.add_error("sheet", "Choose a file to import.")
    context |= {"table": table, "rows": _with_fields(table, form, imported)}

    if "export" in request.POST:
        return csv_response(f"plan-{table.period.first_day}", sheets.HEADER, sheets.rows_of(table))
    if "apply" in request.POST and not sheet and not form.errors and not table.errors:
        granted = apply_rollover(**plan, weights=weights, fingerprint=request.POST.get("fingerprint", ""))
        messages.success(request, f"Applied: {counted(len(granted), 'new allocation')} for {table.period}.")
        return redirect(account)
    return None


def _with_fields(
    table: Table, form: RolloverForm, imported: dict[int, float] | None
) -> list[tuple[Any, str, str]]:
    """Each row with what its field holds, and what is wrong with that."""
    rows = []
    for row in table.rows:
        name = f"weight-{row.account.pk}"
        if imported is None:
            value = form.data.get(name, "")
        else:
            value = as_typed(imported[row.account.pk]) if row.is_changed or row.is_refused else ""
        rows.append((row, value, " ".join(map(str, form.errors.get(name, []))) or row.error))
    return rows
