"""Forms for a standing approval and for a deputy."""

from django import forms
from django.utils import timezone

from budgets.models import StandingApproval
from gpuportal.core.web.forms import DayField

from .accounts import MemberForm
from .fields import hours_field


class StandingApprovalForm(forms.Form):
    gpu_hours = hours_field(
        "GPU-hours for each account", required=False, help_text="Empty leaves every request to you."
    )
    every = forms.ChoiceField(label="In each calendar", choices=StandingApproval.Every.choices)
    starter_gpu_hours = hours_field("Starter GPU-hours", required=False, help_text="For each new project.")
    starter_days = forms.IntegerField(label="Days that a starter lasts")
    most_starters = forms.IntegerField(label="Most starters", help_text="In each month or quarter.")

    def clean(self) -> None:
        for name in ("gpu_hours", "starter_gpu_hours"):
            self.cleaned_data[name] = self.cleaned_data.get(name) or 0


class DeputyForm(forms.Form):
    user = MemberForm.base_fields["user"]
    first_day = DayField(initial=timezone.localdate)
    last_day = DayField(help_text="They decide until this day's end.")
