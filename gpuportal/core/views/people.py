"""The administrator's pages about people."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from gpuportal.core.errors import require
from gpuportal.core.models import User
from gpuportal.core.services import people
from gpuportal.core.services.notifications import can_mail
from gpuportal.core.web.filters import PersonFilter
from gpuportal.core.web.pages import PageRequest, page_of, posted, refusal_as_message, refusal_on, render_form
from gpuportal.core.web.people_forms import NewPersonForm, PersonForm


def person_list(request: PageRequest) -> HttpResponse:
    found = PersonFilter(request.GET, User.objects.order_by("username")).qs
    return render(request, "core/people.html", {"page": page_of(request, found)})


def add_person(request: PageRequest) -> HttpResponse:
    require(request.user.is_superuser, "Only an administrator can add people.")
    form = NewPersonForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            return show_password_link(request, people.create_person(actor=request.user, **form.cleaned_data))
    return render_form(request, form, title="Add a person", button="Add person", back="people")


def change_person(request: PageRequest, pk: int) -> HttpResponse:
    require(request.user.is_superuser, "Only an administrator can change people.")
    person = get_object_or_404(User, pk=pk)
    was_active, old_email = person.is_active, person.email
    form = PersonForm(posted(request), instance=person)
    if form.is_valid():
        with refusal_on(form):
            # Deactivating has a page of its own, which first says what becomes of their jobs.
            is_leaving = was_active and not form.cleaned_data["is_active"]
            details = form.cleaned_data | ({"is_active": True} if is_leaving else {})
            people.change_person(actor=request.user, person=person, **details)
            if is_leaving:
                return redirect("deactivate-person", pk)
            messages.success(request, f"Saved {person}.")
            if old_email not in ("", person.email) and not person.last_login:
                messages.warning(
                    request, "Their link went to the old address, so it has ended. Issue a new one."
                )
            return redirect("people")
    return render_form(request, form, title=f"Change {person.username}", button="Save", back="people")


@require_POST
def password_link(request: PageRequest, pk: int) -> HttpResponse:
    with refusal_as_message(request):
        return show_password_link(request, get_object_or_404(User, pk=pk))
    return redirect("people")


def show_password_link(request: PageRequest, person: User) -> HttpResponse:
    link = request.build_absolute_uri(people.issue_password_link(actor=request.user, person=person))
    return render(
        request,
        "core/password_link.html",
        {"person": person, "link": link, "is_mailed": can_mail(person)},
    )
