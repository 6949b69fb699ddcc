"""A form's field for each of a job's fields, as `job_spec` declares them."""

from collections.abc import Iterable
from typing import Any

from django import forms

from gpuportal.core.web.forms import AS_CODE, DurationField, FloatField
from gpuportal.job_spec import Field, Type
from scheduling.models import Cluster


class ScriptField(forms.CharField):
    def to_python(self, value: Any) -> Any:
        # Browsers send CRLF, and sh would take the CR as part of each line.
        return (super().to_python(value) or "").replace("\r\n", "\n")


class NamesField(forms.CharField):
    """Names separated by spaces or commas."""

    def to_python(self, value: Any) -> Any:
        return (super().to_python(value) or "").replace(",", " ").split()


class EnvironmentField(forms.CharField):
    """NAME=value lines."""

    def to_python(self, value: Any) -> Any:
        environment = {}
        for number, line in enumerate((super().to_python(value) or "").split("\n"), start=1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            name, equals, text = line.strip().removeprefix("export ").partition("=")
            if not equals or "\0" in line:
                raise forms.ValidationError(f"Line {number} is not of the form NAME=value.")
            text = text.strip()
            is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
            environment[name.strip()] = text[1:-1] if is_quoted else text
        return environment


def form_fields(fields: Iterable[Field]) -> dict[str, forms.Field]:
    return {field.attribute: _form_field(field) for field in fields}


def _form_field(field: Field) -> forms.Field:
    # A box that is left empty gets its default from the model.
    shared: dict[str, Any] = {"label": field.label, "help_text": field.help, "required": False}
    shared["initial"] = field.default or None
    least, most = field.bounds or (None, None)
    match field.type:
        case Type.TEXT:
            widget = forms.TextInput(AS_CODE if field.is_code else {})
            return forms.CharField(max_length=field.longest, widget=widget, **shared)
        case Type.SCRIPT:
            return ScriptField(widget=_textarea(3, "python train.py"), **shared)
        case Type.WHOLE_NUMBER | Type.NUMBER:
            kind = FloatField if field.type is Type.NUMBER else forms.IntegerField
            return kind(min_value=least, max_value=most, **shared)
        case Type.DURATION:
            return DurationField(**shared)
        case Type.SWITCH:
            return forms.BooleanField(**shared)
        case Type.CHOICE:
            return forms.ChoiceField(choices=field.choices or {}, **shared | {"required": True})
        case Type.NAMES:
            return NamesField(**shared)
        case Type.VARIABLES:
            return EnvironmentField(widget=_textarea(2, "NAME=value, one on each line"), **shared)
        case Type.CLUSTER:
            governed = Cluster.objects.exclude(governed_since=None)
            return forms.ModelChoiceField(governed, empty_label="Any in the pool", **shared)


def _textarea(rows: int, example: str) -> forms.Widget:
    return forms.Textarea(AS_CODE | {"rows": rows, "placeholder": example})
