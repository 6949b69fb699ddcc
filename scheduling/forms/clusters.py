"""Forms for clusters. Those for a backend's own options are in cluster_options.py."""

from django import forms

from scheduling.selectors.outside_use import USUAL_DAYS

MOST_DAYS = 366


def governed_field(*, initial: bool) -> forms.Field:
    return forms.TypedChoiceField(
        label="What the portal does there",
        choices=[(False, "Watch"), (True, "Govern")],
        coerce=lambda text: text == "True",
        initial=initial,
        widget=forms.RadioSelect,
        help_text="Watching records who holds what, and changes nothing. You can switch later.",
    )


class GoverningForm(forms.Form):
    governed = governed_field(initial=False)


class NewClusterForm(GoverningForm):
    name = forms.SlugField(max_length=40)
    pool = forms.SlugField(
        max_length=40,
        widget=forms.TextInput({"list": "pools"}),
        help_text="GPUs of one type, such as h100. A new name makes a new pool.",
    )
    field_order = ["name", "pool"]


class PeriodForm(forms.Form):
    days = forms.IntegerField(min_value=1, max_value=MOST_DAYS, required=False)

    def clean_days(self) -> int:
        return self.cleaned_data["days"] or USUAL_DAYS
