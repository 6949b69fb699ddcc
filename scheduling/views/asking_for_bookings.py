"""The page on which a booking is asked for, or its request is edited."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from budgets import permissions
from budgets.accounting.booking_terms import BookingTerms
from budgets.models import Pool, Request
from budgets.selectors.default_project import default_project
from budgets.views.choosing import usual_pool
from gpuportal.core.errors import require
from gpuportal.core.web.pages import PageRequest, posted, refusal_on
from scheduling.bookings.calendar import calendar_around
from scheduling.bookings.cap import describe_cap
from scheduling.bookings.quotes import quote_booking
from scheduling.forms.bookings import BookingForm, typed
from scheduling.services.bookings import asking


def book(request: PageRequest) -> HttpResponse:
    if not Pool.objects.exists():
        return render(request, "no_pool.html", {"title": "Book GPUs"})
    if not permissions.own_projects(request.user).exists():
        messages.info(request, "A booking is for a project, and you are in none.")
        return redirect("bookings")
    usual = {"project": default_project(request.user), "pool": usual_pool(request)}
    initial = {name: value for name, value in usual.items() if value} | request.GET.dict()
    return _page(request, None, "Book GPUs", initial)


def edit(request: PageRequest, pk: int) -> HttpResponse:
    subject = get_object_or_404(Request, pk=pk, kind=Request.Kind.BOOKING)
    require(request.user == subject.requester, "Only the person who asked can edit a request.")
    if not subject.is_open and request.method == "GET":
        return redirect(subject)
    initial = typed(subject.booking_terms) | {"purpose": subject.purpose, "version": subject.version}
    if asking.terms_ahead(subject) != subject.booking_terms:
        initial["starts_at"] = "now"
    return _page(request, subject, f"Edit your booking for {subject.path}", initial)


def _page(request: PageRequest, subject: Request | None, title: str, initial: dict[str, Any]) -> HttpResponse:
    form = BookingForm(posted(request), user=request.user, subject=subject, initial=initial)
    if request.htmx:
        return render(request, "bookings/_ask_preview.html", _preview(request, form))
    if form.is_valid():
        with refusal_on(form):
            values = form.arguments()
            if subject:
                del values["project"], values["pool"]
                sent = asking.edit_booking_request(actor=request.user, request=subject, **values)
            else:
                sent = asking.ask_for_booking(actor=request.user, **values)
            messages.success(request, "Your request is sent. Nothing is booked until it is approved.")
            return redirect(sent)
    return render(request, "bookings/ask.html", {"form": form, "subject": subject, "title": title})


def _preview(request: PageRequest, form: BookingForm) -> dict[str, Any]:
    """How the times were read, what it would cost, what is in its way, and who would decide."""
    form.fields["purpose"].required = False
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        with refusal_on(form):
            values = form.arguments()
            project, pool = values["project"], values["pool"]
            terms = BookingTerms(*(values[name] for name in ("gpus", "starts_at", "ends_at", "whole_nodes")))
            terms = asking.checked_terms(project, pool, terms)
            context |= {
                "quote": quote_booking(project, pool, terms),
                "calendar": calendar_around(pool, project, terms, form.subject),
                "project": project,
                "deciders": permissions.deciders_of(Request(account=project, requester=request.user)),
            }
    if pool := getattr(form, "cleaned_data", {}).get("pool"):
        context |= {"pool": pool, "cap": describe_cap(pool)}
    return context
