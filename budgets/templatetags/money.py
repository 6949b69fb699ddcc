"""Costs and codes for templates. Each tag gives nothing in a lab without prices."""

from typing import Any

from django import template
from django.template import Context

from budgets.accounting.periods import Period
from budgets.models import Account, Allocation, Request
from budgets.money import funding_codes
from budgets.money.amounts import Money
from budgets.money.price_book import PriceBook
from budgets.money.readers import Reader, may_set_code
from gpuportal.core.lib.durations import HOUR

register = template.Library()


@register.simple_tag(takes_context=True)
def price_book(context: Context) -> PriceBook:
    """One for the whole page, so that a list's costs take no more queries than one cost."""
    of_the_page: Any = context.render_context.dicts[0]
    return of_the_page.setdefault(PriceBook, PriceBook())


@register.simple_tag(takes_context=True)
def cost_over(context: Context, pool_id: int, period: Period, gpu_seconds: int) -> Money | None:
    return price_book(context).cost_over(pool_id, period, gpu_seconds)


@register.simple_tag(takes_context=True)
def request_cost(context: Context, asked: Request) -> Money | None:
    return price_book(context).cost_of_request(asked)


@register.filter
def in_gpu_seconds(gpu_hours: float) -> int:
    return round(gpu_hours * HOUR)


@register.simple_tag(takes_context=True)
def shows_statements_of(context: Context, account: Account) -> bool:
    return price_book(context).is_in_use and Reader(context["request"].user).may_read(account)


@register.inclusion_tag("money/_request_code.html", takes_context=True)
def request_code(context: Context, asked: Request) -> dict[str, object]:
    if not (price_book(context).is_in_use and Reader(context["request"].user).may_read_code_of(asked)):
        return {}
    code = funding_codes.code_if_approved(asked) if asked.is_open else asked.funding_code
    return {"code": code, "is_open": asked.is_open}


@register.inclusion_tag("money/_allocation_codes.html", takes_context=True)
def allocation_codes(context: Context, allocation: Allocation) -> dict[str, object]:
    if not shows_statements_of(context, allocation.account):
        return {}
    return {
        "allocation": allocation,
        "codes": funding_codes.in_order(allocation.funding_codes.all()),
        "may_set": may_set_code(context["request"].user, allocation.account),
    }
