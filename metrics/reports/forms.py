"""Choosing what a report is about."""

from typing import Any

from django import forms

from budgets.models import Account, Pool
from gpuportal.core.web.forms import DayField


class ReportForm(forms.Form):
    pool = forms.ModelChoiceField(Pool.objects.all(), to_field_name="name", required=False, empty_label=None)
    account = forms.ModelChoiceField(
        Account.objects.exclude(parent=None).order_by("path"), required=False, empty_label="The whole pool"
    )
    first_day = DayField(required=False)
    last_day = DayField(required=False)

    def clean(self) -> dict[str, Any]:
        return self.cleaned_data | {"pool": self.cleaned_data.get("pool") or Pool.objects.first()}
