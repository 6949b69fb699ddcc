"""What the budget office's forms share."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from django import forms
from django.db.models import QuerySet

from budgets.accounting import midnights
from budgets.accounting.periods import Period
from gpuportal import limits
from gpuportal.core.web.forms import DayField, DecimalField

USUAL_DAYS = 30


def choose_if_only_one(field: Any, choices: QuerySet[Any]) -> None:
    field.queryset = choices
    if len(first_two := choices[:2]) == 1:
        field.empty_label, field.initial = None, first_two[0]


def text_field(*, rows: int = 3, **options: Any) -> forms.CharField:
    return forms.CharField(
        max_length=limits.TEXT_CHARACTERS, widget=forms.Textarea({"rows": rows}), **options
    )


def hours_field(label: str, **options: Any) -> DecimalField:
    """It takes 7,200 as the pages write it."""
    return DecimalField(label=label, often_thousands=True, **options)


def as_typed(number: float) -> str:
    """A number to fill a field with: exact enough to mean the same amount, without a tail of digits."""
    return f"{number:.4f}".rstrip("0").rstrip(".")


class ChangeForm(forms.Form):
    def arguments(self) -> dict[str, Any]:
        """What was typed, as its service takes it."""
        return dict(self.cleaned_data)


class PeriodForm(ChangeForm):
    first_day = DayField(initial=midnights.today)
    last_day = DayField(initial=lambda: midnights.today() + timedelta(days=USUAL_DAYS - 1))

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        arguments["period"] = Period(arguments.pop("first_day"), arguments.pop("last_day"))
        return arguments
