"""Forms to create a pool, and to change its numbers."""

from typing import Any

from django import forms
from django.db import models

from budgets.models import Pool
from gpuportal.core.web.forms import DurationField, FloatField
from scheduling.models import PoolSettings

from .clusters import governed_field


class LocalPoolForm(forms.Form):
    name = forms.SlugField(label="Pool name", max_length=40, help_text="Short, such as h100.")
    virtual_nodes = forms.IntegerField(min_value=1, initial=1)
    virtual_gpus = forms.IntegerField(label="Virtual GPUs on each", min_value=1, initial=8)
    governed = governed_field(initial=True)

    def __init__(self, *args: Any, virtual: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if virtual:
            del self.fields["governed"]  # nothing else can run there, so there is nothing to watch
        else:
            del self.fields["virtual_nodes"], self.fields["virtual_gpus"]


class PoolSettingsForm(forms.ModelForm):
    gpus = forms.IntegerField(
        label="GPUs offered", min_value=0, help_text=Pool._meta.get_field("gpus").help_text
    )
    field_order = ["gpus"]

    class Meta:
        model = PoolSettings
        fields = PoolSettings.names()
        field_classes = {
            each.name: FloatField for each in PoolSettings._meta.fields if isinstance(each, models.FloatField)
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, field in self.fields.items():
            if name.endswith("_s"):
                self.fields[name] = DurationField(
                    label=field.label, help_text=field.help_text, required=field.required
                )
