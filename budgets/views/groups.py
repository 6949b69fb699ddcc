"""The administrator's page about what groups mean."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from budgets.models import Account, GroupRule
from budgets.services import groups
from gpuportal.core.web.pages import PageRequest, page_of, posted, refusal_on


class GroupRuleForm(forms.Form):
    group = GroupRule._meta.get_field("group").formfield()
    role = forms.ChoiceField(choices=GroupRule.Role.choices)
    account = forms.ModelChoiceField(
        Account.objects.filter(archived_at=None).order_by("path"),
        required=False,
        help_text="For a member or a manager.",
    )


def rule_list(request: PageRequest) -> HttpResponse:
    groups.require_administrator(request.user)
    form = GroupRuleForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            groups.add_group_rule(actor=request.user, **form.cleaned_data)
            messages.success(request, "Added. It holds at once for those who have signed in with that group.")
            return redirect("group-rules")
    rules = GroupRule.objects.select_related("account").order_by("group", "id")
    context = {"form": form, "page": page_of(request, rules), "issuer": settings.OIDC_ISSUER}
    return render(request, "budgets/group_rules.html", context)


@require_POST
def remove_rule(request: PageRequest, pk: int) -> HttpResponse:
    groups.remove_group_rule(actor=request.user, rule=get_object_or_404(GroupRule, pk=pk))
    messages.success(request, "Removed, with the roles that it gave.")
    return redirect("group-rules")
