"""What the forms of every app share."""

from typing import Any

from django import forms
from django.forms.renderers import TemplatesSetting

from gpuportal.core.lib.amounts import without_commas
from gpuportal.core.lib.durations import format_duration, parse_duration

# A widget's attributes for text that a program reads, such as a command or a path.
AS_CODE = {"class": "code", "spellcheck": "false"}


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


class _WithCommas(forms.Field):
    # Chromium drops a comma that is typed into a box of type "number", so 2,50 would arrive as 250.
    widget = forms.TextInput({"inputmode": "decimal", "autocomplete": "off"})

    def __init__(self, *, often_thousands: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.often_thousands = often_thousands

    def to_python(self, value: Any) -> Any:
        if isinstance(value, str):
            try:
                value = without_commas(value, often_thousands=self.often_thousands)
            except ValueError as error:
                raise forms.ValidationError(str(error)) from error
        return super().to_python(value)


class FloatField(_WithCommas, forms.FloatField):
    pass


class DecimalField(_WithCommas, forms.DecimalField):
    pass


class DayField(forms.DateField):
    widget = forms.DateInput({"type": "date"}, format="%Y-%m-%d")
    # Only ISO dates, which is what a browser sends: 01/02/2027 would have to be guessed at.
    input_formats = ["%Y-%m-%d"]
