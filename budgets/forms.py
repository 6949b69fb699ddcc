"""Forms for accounts, requests and allocations. They only parse: the rules are in the services."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.utils import timezone

from gpuportal.core.forms import DayField, SubmissionKeyField
from gpuportal.core.models import User

from . import roles
from .models import LONGEST_TEXT, Account, Membership, Pool
from .periods import Period

USUAL_DAYS = 30


def choose_if_only_one(field: Any, choices: QuerySet[Any]) -> None:
    field.queryset = choices
    if len(first_two := choices[:2]) == 1:
        field.empty_label, field.initial = None, first_two[0]


def text_field(**options: Any) -> forms.CharField:
    return forms.CharField(max_length=LONGEST_TEXT, widget=forms.Textarea({"rows": 3}), **options)


class AmountForm(forms.Form):
    """GPU-hours over a period."""

    first_day = DayField(initial=timezone.localdate)
    last_day = DayField(initial=lambda: timezone.localdate() + timedelta(days=USUAL_DAYS - 1))
    gpu_hours = forms.DecimalField(label="GPU-hours", widget=forms.NumberInput({"step": "any"}))

    def arguments(self) -> dict[str, Any]:
        arguments = dict(self.cleaned_data)
        arguments["period"] = Period(arguments.pop("first_day"), arguments.pop("last_day"))
        return arguments


class RequestForm(AmountForm):
    account = forms.ModelChoiceField(Account.objects.none(), label="For", empty_label="Choose")
    pool = forms.ModelChoiceField(Pool.objects.all(), empty_label=None)
    purpose = text_field(help_text="What the hours are for. Everyone in the lab can read this.")
    submission_key = SubmissionKeyField()

    def __init__(self, *args: Any, user: User, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        choose_if_only_one(self.fields["account"], roles.own_accounts(user).exclude(parent=None))


class ApprovalForm(AmountForm):
    reason = text_field(required=False, help_text="Needed for a refusal. Everyone in the lab can read this.")
    version = forms.IntegerField(widget=forms.HiddenInput)


class GrantForm(AmountForm):
    pool = forms.ModelChoiceField(Pool.objects.all(), empty_label=None)
    reason = text_field(required=False)
    field_order = ["pool"]


class CutForm(forms.Form):
    weight = forms.FloatField(
        label="New weight, in GPUs", min_value=0, help_text="0 ends the allocation now."
    )
    reason = text_field()


class AccountForm(forms.Form):
    name = forms.CharField(max_length=100)
    is_project = forms.TypedChoiceField(
        label="Kind",
        choices=[(True, "Project"), (False, "Group of accounts")],
        coerce=lambda text: text == "True",
        initial=True,
        widget=forms.RadioSelect,
        help_text="A project has members and jobs. A group has managers, "
        "who divide its budget among its accounts.",
    )


class MoveForm(forms.Form):
    parent = forms.ModelChoiceField(
        Account.objects.filter(is_project=False, archived_at=None).order_by("path"),
        label="New parent",
        empty_label=None,
        help_text="Its allocations move with it, and must fit there.",
    )


class MemberForm(forms.Form):
    user = forms.ModelChoiceField(
        User.objects.filter(is_active=True).order_by("username"),
        label="Person",
        empty_label="Choose a person",
    )
    role = forms.ChoiceField(choices=Membership.Role.choices)

    def __init__(self, *args: Any, account: Account, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not account.is_project:
            self.fields["role"] = forms.ChoiceField(choices=[(Membership.Role.MANAGER, "Manager")])
