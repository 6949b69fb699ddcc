"""The page of monthly statements, with its exports."""

from django.contrib import messages
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from budgets.forms.money import StatementChoiceForm
from budgets.models import Account
from budgets.money.exports import exported
from budgets.money.monthly_statements import monthly_statement
from budgets.money.months import parse_month
from budgets.money.price_book import PriceBook
from budgets.money.readers import Reader
from budgets.services import closing_months
from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.web.pages import PageRequest, page_of, refusal_as_message


def statement_page(request: PageRequest) -> HttpResponseBase:
    book, reader, form = PriceBook(), Reader(request.user), StatementChoiceForm(request.GET)
    if not form.is_valid():
        raise Http404
    chosen, months = form.cleaned_data, book.months()
    account = (
        get_object_or_404(Account, pk=chosen["account"]) if chosen["account"] else reader.highest_account()
    )
    if not (account and months):
        return render(request, "money/no_statement.html", {"book": book, "has_months": bool(months)})
    try:
        month = parse_month(chosen["month"]) if chosen["month"] else months[-1]
    except Refused as refusal:
        raise Http404 from refusal
    code = chosen["code"] if "code" in request.GET else None
    statement = monthly_statement(actor=request.user, account=account, month=month, funding_code=code)
    if chosen["export"]:
        return exported(statement, chosen["export"])
    accounts = sorted(reader.accounts(), key=lambda each: each.tree_order)
    context = {
        "statement": statement,
        "account": account,
        "accounts": accounts,
        "readable": {each.pk for each in accounts},
        "months": [(each, each in book.calendar.closed) for each in reversed(months)],
        "page": page_of(request, statement.lines, size=100),
        "closes_at": closing_months.closes_at(book, month),
        "may_close": request.user.is_superuser
        and month == book.first_open_month
        and statement.ends_at <= clock.now(),
    }
    return render(request, "money/statement.html", context)


@require_POST
def close_month(request: PageRequest, month: str) -> HttpResponse:
    with refusal_as_message(request):
        closed = closing_months.close_month(actor=request.user, month=parse_month(month))
        messages.success(request, f"{closed} is closed, for every account.")
        return redirect(reverse("monthly-statement", query={"month": month}))
    return redirect("monthly-statement")
