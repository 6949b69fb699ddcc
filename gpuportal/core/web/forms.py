"""What the forms of every app share."""

import uuid
from typing import Any

from django import forms
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

from .durations import format_duration, parse_duration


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


def key_of_submission(request: HttpRequest) -> str:
    """The form's key together with all that was typed. After Back and an edit, it is a new submission."""
    if not request.POST.get("submission_key"):
        return ""
    typed = sorted(pair for pair in request.POST.lists() if pair[0] != "csrfmiddlewaretoken")
    return salted_hmac("submission", repr(typed), algorithm="sha256").hexdigest()
