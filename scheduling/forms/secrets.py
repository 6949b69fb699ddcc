"""Storing a named secret."""

from typing import Any

from django import forms

from gpuportal.core.web.forms import AS_CODE


class WriteOnlyTextarea(forms.Textarea):
    """Stays empty when its form comes back with an error."""

    def format_value(self, value: Any) -> None:
        return None


class SecretForm(forms.Form):
    name = forms.CharField(
        widget=forms.TextInput(AS_CODE | {"placeholder": "HF_TOKEN"}),
        help_text="A job finds it in the variable of this name.",
    )
    value = forms.CharField(
        widget=WriteOnlyTextarea(AS_CODE | {"rows": 2, "autocomplete": "off"}),
        help_text="It is never shown again. It replaces a secret of the same name.",
    )

    def clean_value(self) -> str:
        return self.cleaned_data["value"].replace("\r\n", "\n")
