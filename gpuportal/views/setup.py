"""The guide from an empty install to a first pool, project and member."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render

from budgets.models import Account, Membership, Pool
from budgets.services import accounts
from gpuportal.core.errors import Refused, require
from gpuportal.core.models import User
from gpuportal.core.services import people
from gpuportal.core.services.usernames import stored_spelling
from gpuportal.core.web.pages import PageRequest, posted, refusal_on
from scheduling.connections import is_isolated
from scheduling.models import Cluster
from scheduling.permissions import needs_trust, why_no_commands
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
        help_texts = {
            "username": "Give your own to join the project yourself.",
            "is_trusted": "They need this to submit. Their jobs can then do all that the portal can.",
        }
        labels = {"is_trusted": "Trusted to run commands"}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        clusters = list(Cluster.objects.all())
        if not any(map(needs_trust, clusters)):
            del self.fields["is_trusted"]
        elif all(map(needs_trust, clusters)):
            del self.fields["unix_account"]

    def clean_username(self) -> str:
        return stored_spelling(self.cleaned_data["username"])

    def validate_unique(self) -> None:
        """The username may be that of someone who exists."""


View = Callable[[PageRequest], HttpResponse]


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
    steps: dict[str, View] = {"pool": _pool, "project": _project, "member": _member, "done": _done}
    return steps[step](request)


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
            _require_able_to_submit(User.objects.get(pk=member.pk))
            accounts.set_member(actor=request.user, account=_first_project(), user=member)
            return _done(request, person=member, link=link)
    return _render(request, "member", form=form, project=_first_project())


def _require_able_to_submit(member: User) -> None:
    """Trust is never given by default, and a Unix account is never guessed, so the guide asks for them."""
    for cluster in _governed():
        if not why_no_commands(member, [cluster]):
            continue
        if needs_trust(cluster):
            advice = "Tick this if you trust them, or give your own username and add others later."
            raise Refused(f"{member} could not submit a job. {advice}", field="is_trusted")
        raise Refused(f"{member} could not submit a job to {cluster} without one.", field="unix_account")


def _done(request: PageRequest, **context: Any) -> HttpResponse:
    governed, members = (
        _governed(),
        User.objects.filter(memberships__account__is_project=True, is_active=True),
    )
    can_submit = any(not why_no_commands(member, [cluster]) for member in members for cluster in governed)
    context |= {"project": _first_project(), "is_watching": not governed, "can_submit": can_submit}
    return _render(request, "done", **context)


def _governed() -> list[Cluster]:
    return list(Cluster.objects.exclude(governed_since=None))


def _first_project() -> Account:
    return Account.objects.filter(is_project=True).earliest("id")


def _render(request: PageRequest, step: str, **context: Any) -> HttpResponse:
    return render(request, "setup.html", {"step": step, "isolated": is_isolated(), **context})
