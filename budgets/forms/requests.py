"""Forms for asking and deciding."""

from typing import Any

from django import forms

from budgets import permissions
from budgets.accounting.amounts import UNITS, Amount, amount_from
from budgets.accounting.capacity import Room, room_in
from budgets.accounting.periods import Period
from budgets.models import Account, Allocation, Pool, Request
from budgets.services.checks import check_period, checked_amount
from gpuportal.core.errors import Refused
from gpuportal.core.models import User
from gpuportal.core.web.forms import DecimalField

from .accounts import groups
from .fields import PeriodForm, choose_if_only_one, hours_field, text_field
from .money import offer_funding_code


class AskForm(PeriodForm):
    """What is asked. `subject` is an unsaved or an edited request, and fixes whom and what it is for."""

    account = forms.ModelChoiceField(Account.objects.none(), label="For", empty_label="Choose")
    new_project = forms.CharField(label="Name of the new project", max_length=Account.LONGEST_NAME)
    pool = forms.ModelChoiceField(Pool.objects.all(), empty_label=None)
    gpu_hours = hours_field("GPU-hours", required=False)
    gpus = DecimalField(label="or GPUs for the period", required=False)
    percent = DecimalField(label="or % of the parent", required=False)
    # Which of the three was typed last. static/amounts.js fills in the other two.
    unit = forms.ChoiceField(
        choices=[(unit, unit) for unit in UNITS], required=False, widget=forms.HiddenInput
    )
    purpose = text_field(
        required=False, help_text="What the hours are for. Everyone in the lab can read this."
    )
    version = forms.IntegerField(required=False, widget=forms.HiddenInput)

    def __init__(self, *args: Any, user: User, subject: Request, proposing: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.subject, self.proposing = subject, proposing
        if proposing:
            self.fields["account"].label = "In"
        else:
            del self.fields["new_project"]
        if not subject.adds_to_its_basis:
            offer_funding_code(self)
            self.initial.setdefault("funding_code", subject.funding_code)
        if subject.account_id:
            self._fix(account=subject.account, pool=subject.pool)
            self.initial["new_project"] = subject.new_project
        else:
            accounts = groups() if proposing else permissions.own_accounts(user).exclude(parent=None)
            choose_if_only_one(self.fields["account"], accounts)

    def clean(self) -> None:
        values = self.cleaned_data
        given = [unit for unit in UNITS if values.get(unit) is not None]
        if given:
            values["unit"] = values["unit"] if values.get("unit") in given else given[0]
        elif not self.errors.keys() & set(UNITS):
            self.add_error("gpu_hours", "Give the amount in one of these three ways.")

    @property
    def parent(self) -> Account:
        account = self.cleaned_data["account"]
        return account if self.proposing else account.parent

    def worked_out(self) -> tuple[Room, Amount]:
        """The room in the parent over the period, and the amount in all three ways."""
        values = self.cleaned_data
        period, unit = Period(values["first_day"], values["last_day"]), values["unit"]
        check_period(period)
        room = room_in(self.parent, values["pool"], period)
        amount = amount_from(values[unit], unit, room)
        try:
            checked_amount(amount.gpu_hours, values["pool"], period)
        except Refused as refusal:
            raise Refused(str(refusal), field=unit) from refusal
        return room, amount

    def _fix(self, *, account: Account, **others: object) -> None:
        self.fields["account"].queryset = Account.objects.filter(pk=account.pk)  # type: ignore[attr-defined]
        for name, value in {"account": account, **others}.items():
            self.initial[name], self.fields[name].disabled = value, True


class FiguresForm(PeriodForm):
    """What a manager would grant."""

    gpu_hours = hours_field("GPU-hours")
    take_from = forms.ModelChoiceField(Allocation.objects.all(), required=False)


class AnswerForm(forms.Form):
    reason = text_field(
        required=False, rows=2, help_text="Needed to refuse or to ask for changes. Everyone can read it."
    )
    version = forms.IntegerField(widget=forms.HiddenInput)


class ApprovalForm(FiguresForm, AnswerForm):
    pass


class CommentForm(forms.Form):
    text = text_field(label="Comment", rows=2)
