"""The page of prices, and the forms for the currency and for an allocation's funding code."""

from datetime import date

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from budgets.forms.money import CurrencyForm, FundingCodeForm, PriceForm
from budgets.models import Allocation, Price
from budgets.money.amounts import format_price
from budgets.money.funding_codes import code_on, codes_of
from budgets.money.price_book import PriceBook
from budgets.services import funding_codes, prices
from gpuportal.core.web.pages import (
    PageRequest,
    page_of,
    posted,
    refusal_as_message,
    refusal_on,
    render_form,
)


def price_list(request: PageRequest) -> HttpResponse:
    book = PriceBook()
    form = PriceForm(posted(request), book=book)
    if request.method == "POST":
        prices.require_price_setter(request.user)
    if form.is_valid():
        with refusal_on(form):
            price = prices.set_price(actor=request.user, **form.cleaned_data)
            _tell_of_change(request, "Saved.", price.first_day)
            return redirect("prices")
    page = page_of(request, Price.objects.select_related("pool").order_by("pool__name", "-first_day"))
    today = book.calendar.today()
    rows = [
        (
            price,
            format_price(price.per_gpu_hour, book.currency_on(price.first_day)),
            _state(book, price, today),
        )
        for price in page
    ]
    return render(request, "money/prices.html", {"book": book, "form": form, "page": page, "rows": rows})


@require_POST
def remove_price(request: PageRequest, pk: int) -> HttpResponse:
    price = get_object_or_404(Price, pk=pk)
    with refusal_as_message(request):
        prices.remove_price(actor=request.user, price=price)
        _tell_of_change(request, "Removed.", price.first_day)
    return redirect("prices")


def currency(request: PageRequest) -> HttpResponse:
    prices.require_price_setter(request.user)
    form = CurrencyForm(posted(request), initial={"currency": PriceBook().currency})
    if form.is_valid():
        with refusal_on(form):
            messages.success(
                request, f"Prices are in {prices.set_currency(actor=request.user, **form.cleaned_data)}."
            )
            return redirect("prices")
    lead = (
        "It holds for every month that is not closed. Nothing is converted, so close the last month "
        "of the old currency first, and then set new prices."
    )
    return render_form(request, form, title="The lab's currency", button="Save", lead=lead, back="prices")


def funding_code(request: PageRequest, pk: int) -> HttpResponse:
    allocation = get_object_or_404(Allocation, pk=pk)
    funding_codes.require_code_setter(request.user, allocation)
    day = min(funding_codes.usual_first_day(allocation, PriceBook()), allocation.period.last_day)
    initial = {"first_day": day, "code": code_on(codes_of(allocation), day)}
    form = FundingCodeForm(posted(request), initial=initial)
    if form.is_valid():
        with refusal_on(form):
            funding_codes.set_funding_code(actor=request.user, allocation=allocation, **form.cleaned_data)
            _tell_of_change(
                request, "Saved.", max(form.cleaned_data["first_day"], allocation.period.first_day)
            )
            return redirect(allocation)
    lead = f"For its allocation in {allocation.pool}, {allocation.period}."
    if not allocation.account.is_project:
        lead += " Only projects are charged, so this is the code that new allocations below it start with."
    title = f"Funding code of {allocation.account}"
    return render_form(request, form, title=title, button="Save", lead=lead, back=allocation)


def _state(book: PriceBook, price: Price, today: date) -> str:
    if price.first_day > today:
        return "upcoming"
    is_replaced = any(price.first_day < each.first_day <= today for each in book.prices[price.pool_id])
    return "ended" if is_replaced else "active"


def _tell_of_change(request: PageRequest, done: str, first_day: date) -> None:
    book = PriceBook()
    if book.is_closed(first_day):
        open_month = f"{book.first_open_month:%B %Y}"
        messages.warning(request, f"{done} Closed months stay as they are, and {open_month} corrects them.")
    else:
        messages.success(request, done)
