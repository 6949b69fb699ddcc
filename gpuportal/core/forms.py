"""Form fields that every app uses, and the forms about people."""

import uuid
from typing import Any

from django import forms
from django.contrib.auth.password_validation import validate_password
from django.forms.renderers import TemplatesSetting

from .durations import format_duration, parse_duration
from .models import User
from .people import DETAILS


class Renderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


class DurationField(forms.CharField):
    """Text with units in the page, whole seconds in Python."""

    def prepare_value(self, value: Any) -> Any:
        return format_duration(value) if isinstance(value, int) else value

    def to_python(self, value: Any) -> Any:
        text = super().to_python(value)
        try:
            return parse_duration(text) if text else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error


class DayField(forms.DateField):
    widget = forms.DateInput({"type": "date"}, format="%Y-%m-%d")
    # Only ISO dates, which is what a browser sends: 01/02/2027 would have to be guessed at.
    input_formats = ["%Y-%m-%d"]


class SubmissionKeyField(forms.CharField):
    """Differs each time that a form is shown, so that sending it twice creates one thing."""

    def __init__(self) -> None:
        super().__init__(
            widget=forms.HiddenInput, initial=lambda: uuid.uuid4().hex, max_length=100, required=False
        )


class FirstAdministratorForm(forms.Form):
    username = forms.CharField(max_length=150, widget=forms.TextInput({"autocomplete": "username"}))
    full_name = forms.CharField(max_length=150, required=False)
    password = forms.CharField(
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="At least 8 characters.",
    )


class PersonForm(forms.ModelForm):
    class Meta:
        model = User
        fields = DETAILS
        labels = {"is_superuser": "Administrator", "is_active": "Active"}
        help_texts = {
            "is_superuser": "Manages pools, people and the tree of accounts.",
            "is_active": "An inactive person cannot sign in or use their tokens. Their history stays.",
        }


class NewPersonForm(PersonForm):
    class Meta(PersonForm.Meta):
        fields = ["username", *(field for field in DETAILS if field != "is_active")]  # type: ignore[assignment]
        help_texts = PersonForm.Meta.help_texts | {"username": ""}


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="Where you will use it, such as “laptop”.")
    days = forms.IntegerField(label="Days until it expires", initial=90)
    read_only = forms.BooleanField(required=False)
