"""The administrator's pages about people."""

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from gpuportal.core import people
from gpuportal.core.errors import require
from gpuportal.core.filters import PersonFilter
from gpuportal.core.models import User
from gpuportal.core.pages import PageRequest, page_of, posted, refusal_on, render_form
from gpuportal.core.people_forms import NewPersonForm, PersonForm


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
    form = PersonForm(posted(request), instance=person)
    if form.is_valid():
        with refusal_on(form):
            people.change_person(actor=request.user, person=person, **form.cleaned_data)
            messages.success(request, f"Saved {person}.")
            return redirect("people")
    return render_form(request, form, title=f"Change {person.username}", button="Save", back="people")


@require_POST
def password_link(request: PageRequest, pk: int) -> HttpResponse:
    return show_password_link(request, get_object_or_404(User, pk=pk))


def show_password_link(request: PageRequest, person: User) -> HttpResponse:
    link = request.build_absolute_uri(people.issue_password_link(actor=request.user, person=person))
    return render(
        request,
        "core/password_link.html",
        {"person": person, "link": link, "is_mailed": settings.SENDS_MAIL and person.email},
    )
