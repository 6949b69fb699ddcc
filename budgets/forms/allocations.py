"""Forms for granting, cutting and moving hours, and for outcomes."""

from typing import Any

from django import forms

from budgets.models import Account, Outcome, Pool
from gpuportal.core.web.forms import FloatField

from .fields import ChangeForm, PeriodForm, choose_if_only_one, hours_field, text_field
from .money import offer_funding_code


class GrantForm(PeriodForm):
    pool = forms.ModelChoiceField(Pool.objects.all(), empty_label=None)
    gpu_hours = hours_field("GPU-hours")
    reason = text_field(required=False)
    field_order = ["pool"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        offer_funding_code(self)


class CutForm(ChangeForm):
    weight = FloatField(label="New weight, in GPUs", min_value=0, help_text="0 ends the allocation now.")
    reason = text_field()


class HandBackForm(ChangeForm):
    gpu_hours = hours_field(
        "GPU-hours", required=False, help_text="Leave it empty for all that can be moved."
    )
    reason = text_field(required=False)


class ToSiblingForm(ChangeForm):
    to = forms.ModelChoiceField(Account.objects.none(), empty_label="Choose an account")
    field_order = ["to"]

    def __init__(self, *args: Any, account: Account, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        siblings = Account.objects.filter(parent=account.parent_id, archived_at=None).exclude(pk=account.pk)
        choose_if_only_one(self.fields["to"], siblings.order_by("name"))


class TransferForm(ToSiblingForm, HandBackForm):
    reason = text_field()


class LoanForm(ToSiblingForm, PeriodForm):
    weight = FloatField(label="Weight, in GPUs")
    reason = text_field(required=False)


class RecallForm(ToSiblingForm, PeriodForm):
    reason = text_field(required=False)

    def __init__(self, *args: Any, borrowers: list[int], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["to"].label = "Lent to"
        if borrowers:
            choose_if_only_one(self.fields["to"], Account.objects.filter(pk__in=borrowers).order_by("name"))


class OutcomeForm(forms.Form):
    kind = forms.ChoiceField(choices=Outcome.Kind.choices)
    title = forms.CharField(max_length=300)
    link = forms.URLField(required=False, max_length=1000, assume_scheme="https")


class RolloverForm(PeriodForm):
    """The period, and a field for each row that is filled in. An empty row keeps its proportion."""

    pool = forms.ModelChoiceField(Pool.objects.all(), empty_label=None)
    sheet = forms.FileField(label="CSV or Excel file", required=False)

    def __init__(self, data: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(data, *args, **kwargs)
        for name in data or ():
            if name.startswith("weight-") and name.removeprefix("weight-").isdecimal() and len(name) < 25:
                self.fields[name] = FloatField(required=False)

    def weights(self) -> dict[int, float]:
        return {
            int(name.removeprefix("weight-")): weight
            for name, weight in self.cleaned_data.items()
            if name.startswith("weight-") and weight is not None
        }
