"""The form that limits a sweep."""

from django import forms


class LimitForm(forms.Form):
    max_running = forms.IntegerField(
        label="Jobs that may run at a time",
        required=False,
        min_value=1,
        help_text="If empty, any number. A lower limit stops no job that runs.",
    )
