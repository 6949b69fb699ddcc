"""What views share. A view only translates between HTTP and a service."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db.models import Model, QuerySet
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render, resolve_url
from django.utils.cache import patch_vary_headers
from django_htmx.middleware import HtmxDetails

from gpuportal.core.errors import Refused
from gpuportal.core.models import User

ROWS_PER_PAGE = 25


class PageRequest(HttpRequest):
    """A request as the middleware leaves it: from someone who is signed in."""

    user: User
    htmx: HtmxDetails
    # What a live region is being drawn from: see scheduling/live/regions.py.
    live_state: str


def posted(request: HttpRequest) -> Any:
    """The data to bind a form to: None unless the form was sent."""
    return request.POST if request.method == "POST" else None


def render_live(request: PageRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    """Render a page or, when HTMX refreshes it, only its partial named `live`."""
    response = render(request, f"{template}#live" if request.htmx else template, context)
    patch_vary_headers(response, ["HX-Request"])
    return response


def render_form(
    request: HttpRequest, form: BaseForm, *, title: str, button: str, back: Model | str = "", **more: Any
) -> HttpResponse:
    """Render a page that holds one plain form. `back` is what `redirect` would take."""
    context = {"form": form, "title": title, "button": button, "back": back and resolve_url(back)}
    return render(request, "form_page.html", context | more)


def page_of(
    request: HttpRequest,
    rows: QuerySet[Any] | list[Any],
    *,
    parameter: str = "page",
    size: int = ROWS_PER_PAGE,
) -> Page[Any]:
    return Paginator(rows, size).get_page(request.GET.get(parameter))


@contextmanager
def refusal_on(form: BaseForm, *more_forms: BaseForm) -> Iterator[None]:
    """Show a service's refusal beside the field at fault, keeping what was typed."""
    try:
        yield
    except Refused as refusal:
        form = next((each for each in more_forms if refusal.field in each.fields), form)
        form.add_error(refusal.field if refusal.field in form.fields else None, str(refusal))


@contextmanager
def refusal_as_message(request: HttpRequest) -> Iterator[None]:
    """Show a service's refusal at the top of the next page, for a button that has no form."""
    try:
        yield
    except Refused as refusal:
        messages.error(request, str(refusal))
