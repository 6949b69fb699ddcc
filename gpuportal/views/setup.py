"""The guide from an empty install to a first pool, project and member."""

from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render

from budgets.models import Account, Membership, Pool
from budgets.services import accounts
from gpuportal.core import people
from gpuportal.core.errors import require
from gpuportal.core.models import User
from gpuportal.core.pages import PageRequest, posted, refusal_on
from scheduling.connections import is_isolated
from scheduling.models import Cluster
from scheduling.services.clusters import create_local_pool
from scheduling.views.pools import local_pool_form


class FirstProjectForm(forms.Form):
    lab = forms.CharField(
        label="Your lab's name", max_length=100, help_text="The top of the tree. You manage it."
    )
    name = forms.CharField(
        label="First project", max_length=100, help_text="Jobs and budgets belong to projects."
    )


class FirstMemberForm(forms.ModelForm):
    class Meta:
        model = User
        fields = ["username", "full_name", "unix_account", "is_trusted"]
        help_texts = {"username": "Give your own to join the project yourself."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        has_engine = Cluster.objects.exclude(backend=Cluster.Backend.LOCAL).exists()
        del self.fields["is_trusted" if is_isolated() or has_engine else "unix_account"]

    def validate_unique(self) -> None:
        """The username may be that of someone who exists."""


def next_step() -> str:
    if not Pool.objects.exists():
        return "pool"
    if not Account.objects.filter(is_project=True).exists():
        return "project"
    return "done" if Membership.objects.filter(account__is_project=True).exists() else "member"


def guide(request: PageRequest) -> HttpResponse:
    require(request.user.is_superuser, "Only an administrator can set up the portal.")
    step = next_step()
    if request.method == "POST" and request.POST.get("step") != step:
        return redirect("setup")  # sent twice, or from an old page
    return {"pool": _pool, "project": _project, "member": _member, "done": _done}[step](request)


def _pool(request: PageRequest) -> HttpResponse:
    context = local_pool_form(request)
    form = context["form"]
    if form.is_valid():
        with refusal_on(form):
            create_local_pool(actor=request.user, **form.cleaned_data)
            return redirect("setup")
    return _render(request, "pool", **context)


def _project(request: PageRequest) -> HttpResponse:
    root = Account.objects.filter(parent=None).first()
    form = FirstProjectForm(posted(request))
    if root:
        del form.fields["lab"]
    if form.is_valid():
        with refusal_on(form), transaction.atomic():
            root = root or accounts.create_root(actor=request.user, name=form.cleaned_data["lab"])
            accounts.create_account(
                actor=request.user, parent=root, name=form.cleaned_data["name"], is_project=True
            )
            return redirect("setup")
    return _render(request, "project", form=form)


def _member(request: PageRequest) -> HttpResponse:
    form = FirstMemberForm(posted(request))
    if form.is_valid():
        details = dict(form.cleaned_data)
        with refusal_on(form), transaction.atomic():
            if member := User.objects.filter(username=details["username"]).first():
                given = {name: value for name, value in details.items() if value and name != "username"}
                people.change_person(actor=request.user, person=member, **given)
                link = ""
            else:
                member = people.create_person(actor=request.user, **details)
                link = request.build_absolute_uri(
                    people.issue_password_link(actor=request.user, person=member)
                )
            accounts.set_member(actor=request.user, account=_first_project(), user=member)
            return _render(request, "done", project=_first_project(), person=member, link=link)
    return _render(request, "member", form=form, project=_first_project())


def _done(request: PageRequest) -> HttpResponse:
    return _render(request, "done", project=_first_project())


def _first_project() -> Account:
    return Account.objects.filter(is_project=True).earliest("id")


def _render(request: PageRequest, step: str, **context: Any) -> HttpResponse:
    return render(request, "setup.html", {"step": step, "isolated": is_isolated(), **context})
