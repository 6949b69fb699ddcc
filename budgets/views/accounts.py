"""An account's page, and changing the tree."""

from functools import partial
from typing import Any

from django.contrib import messages
from django.db.models import Exists
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from budgets import permissions
from budgets.forms.accounts import AccountForm, MemberForm, MoveForm, RenameForm
from budgets.models import Account, Deputy, Outcome, Pool
from budgets.selectors.balances import balances
from budgets.selectors.default_pool import default_pool
from budgets.selectors.request_context import OUTCOMES_SHOWN
from budgets.selectors.standing_approvals import standing_approvals
from budgets.services import accounts
from gpuportal.core import clock
from gpuportal.core.errors import require
from gpuportal.core.models import User
from gpuportal.core.web.pages import PageRequest, posted, refusal_as_message, refusal_on, render_form

from .previewing import change_page


def account_page(request: PageRequest, pk: int) -> HttpResponse:
    found = Account.objects.select_related("parent").annotate(has_second_pool=Exists(Pool.objects.all()[1:]))
    account: Any = get_object_or_404(found, pk=pk)  # with the annotation
    form = MemberForm(posted(request), account=account)
    if form.is_valid():
        with refusal_on(form):
            membership = accounts.set_member(actor=request.user, account=account, **form.cleaned_data)
            messages.success(request, f"{membership.user} is now a {membership.role} of {account}.")
            return redirect(account)

    above = Account.objects.filter(pk__in=account.lineage_ids[:-1])
    context = {
        "account": account,
        "above": sorted(above, key=lambda ancestor: ancestor.depth),
        "children": account.children.order_by("archived_at", "name"),
        "memberships": account.memberships.select_related("user").order_by("role", "user__username"),
        "balances": balances(
            account.allocations.filter(ends_at__gt=clock.now()).order_by("pool", "starts_at")
        ),
        "form": form,
        "has_choice_of_pools": (has_choice := account.is_project and account.has_second_pool),
        "default_pool": default_pool(account) if has_choice else None,
        "is_member": permissions.is_member(request.user, account),
        "may_make_default": _may_make_default(request.user, account),
        "may_organise": permissions.may_organise(request.user, account),
        "may_move": account.parent and permissions.may_organise(request.user, account.parent),
        "may_plan": not account.is_project and permissions.manages(request.user, account),
        "outcomes": Outcome.objects.filter(allocation__account=account).order_by("-id")[:OUTCOMES_SHOWN],
        "standing_approvals": standing_approvals().filter(account=account).order_by("pool"),
        "deputies": Deputy.objects.not_over()
        .filter(manager__memberships__account=account)
        .select_related("manager", "user"),
        "may_fund": permissions.may_fund(request.user, account),
    }
    return render(request, "budgets/account.html", context)


def add_account(request: PageRequest, pk: int) -> HttpResponse:
    parent = _organised(request, pk)
    form = AccountForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            return redirect(accounts.create_account(actor=request.user, parent=parent, **form.cleaned_data))
    return render_form(request, form, title=f"New account in {parent}", button="Create", back=parent)


def move(request: PageRequest, pk: int) -> HttpResponse:
    account = _organised(request, pk)
    return change_page(
        request,
        MoveForm(posted(request), account=account),
        partial(accounts.move_account, account=account),
        pool=None,
        title=f"Move {account}",
        lead="Its past use stays where it was, and its old path keeps working.",
        button="Move",
        done="Moved.",
        back=account,
    )


def rename(request: PageRequest, pk: int) -> HttpResponse:
    account = _organised(request, pk)
    form = RenameForm(posted(request), initial={"name": account.name})
    if form.is_valid():
        with refusal_on(form):
            return redirect(accounts.rename_account(actor=request.user, account=account, **form.cleaned_data))
    lead = "Its old name keeps working in scripts, in the terminal and with sbatch --account."
    return render_form(request, form, title=f"Rename {account}", button="Rename", lead=lead, back=account)


@require_POST
def archive(request: PageRequest, pk: int) -> HttpResponse:
    account = get_object_or_404(Account, pk=pk)
    with refusal_as_message(request):
        accounts.archive_account(actor=request.user, account=account)
    return redirect(account)


@require_POST
def make_default(request: PageRequest, pk: int) -> HttpResponse:
    project = get_object_or_404(Account, pk=pk)
    accounts.choose_default_project(actor=request.user, project=project)
    messages.success(request, f"Your jobs and requests now go to {project}, unless you name another.")
    return redirect(project)


@require_POST
def remove_member(request: PageRequest, pk: int, user_id: int) -> HttpResponse:
    account, user = get_object_or_404(Account, pk=pk), get_object_or_404(User, pk=user_id)
    with refusal_as_message(request):
        accounts.remove_member(actor=request.user, account=account, user=user)
        messages.success(request, f"{user} has left {account}.")
    return redirect(account)


def _may_make_default(user: User, account: Account) -> bool:
    """With one project there is nothing to choose."""
    is_another = user.memberships.filter(account=account, account__is_project=True, is_default=False).exists()
    return is_another and permissions.own_projects(user).count() > 1


def _organised(request: PageRequest, pk: int) -> Account:
    account = get_object_or_404(Account, pk=pk)
    require(permissions.may_organise(request.user, account), f"Only a manager of {account} can do that.")
    return account
