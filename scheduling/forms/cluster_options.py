"""A form for the options that a backend declares. The API's input is checked by it too."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.core.validators import RegexValidator

from gpuportal.core.errors import Refused
from gpuportal.core.web.forms import AS_CODE
from scheduling.backends.kind import BackendKind, BadOption, Option
from scheduling.backends.registry import KINDS


class OptionsForm(forms.Form):
    def __init__(self, kind: BackendKind, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._kind = kind
        self.fields = {option.name: _field(option) for option in kind.options}

    def clean(self) -> dict[str, Any]:
        try:
            return self.cleaned_data if self.errors else dict(self._kind.check_options(self.cleaned_data))
        except BadOption as error:
            raise forms.ValidationError({error.name: str(error)}) from error


def checked_options(backend: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Without the empty ones, which are left to the backend's defaults."""
    if backend not in KINDS:
        raise Refused(f"The backend is one of {', '.join(KINDS)}.", field="backend")
    form = OptionsForm(KINDS[backend], options)
    if unknown := sorted(options.keys() - form.fields.keys()):
        raise Refused(f"A {backend} cluster has no option named {unknown[0][:40]}.", field="options")
    if not form.is_valid():
        name, messages = next(iter(form.errors.items()))
        raise Refused(str(messages[0]), field=name)
    return {name: value for name, value in form.cleaned_data.items() if value}


def _field(option: Option) -> forms.Field:
    shared: dict[str, Any] = {
        "label": option.label,
        "help_text": option.help,
        "required": option.required,
        "initial": option.initial,
    }
    if option.bounds:
        messages = dict.fromkeys(["min_value", "max_value"], option.refusal)
        least, most = option.bounds
        return forms.IntegerField(min_value=least, max_value=most, error_messages=messages, **shared)
    if option.is_yes_or_no:
        choices = [(False, "No"), (True, "Yes")]
        return forms.TypedChoiceField(choices=choices, coerce=lambda text: text == "True", **shared)
    if option.choices:
        messages = {"invalid_choice": option.refusal}
        return forms.ChoiceField(choices=option.choices, error_messages=messages, **shared)
    if option.is_long:
        return forms.CharField(max_length=65_536, widget=forms.Textarea(AS_CODE | {"rows": 8}), **shared)
    validator = RegexValidator(rf"\A(?:{option.pattern})\Z", option.refusal)
    return forms.CharField(max_length=1000, validators=[validator], widget=forms.TextInput(AS_CODE), **shared)
