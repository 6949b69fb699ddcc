"""What the reader has chosen to see. All of it is in the address, so that any map can be linked to."""

from datetime import datetime
from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils import timezone
from django.utils.http import urlencode

from gpuportal.core.errors import Refused
from scheduling.gpu_map.moments import Moment
from scheduling.gpu_map.search import LONGEST_TEXT

from .shades import COLOURINGS


class MomentField(forms.DateTimeField):
    # Only ISO times, which is what a browser sends.
    input_formats: list[str] = []
    default_error_messages = {"invalid": "Give a date and a time, such as 2030-03-01T14:30."}

    def clean(self, value: Any) -> Moment:
        try:
            return Moment.of(super().clean(value))
        except Refused as refusal:
            raise forms.ValidationError(str(refusal)) from refusal


class MapChoices(forms.Form):
    q = forms.CharField(label="Search", max_length=LONGEST_TEXT, required=False)
    at = MomentField(label="As of", required=False)
    colour = forms.ChoiceField(choices=list(COLOURINGS.items()), required=False)
    only = forms.CharField(max_length=400, required=False)
    whole = forms.BooleanField(required=False)


def chosen_moment(request: HttpRequest) -> Moment:
    try:
        return MomentField(required=False).clean(request.GET.get("at"))
    except forms.ValidationError as error:
        raise Refused(error.messages[0], field="at") from error


def in_address(at: datetime) -> str:
    """With its offset, since an hour repeats when the clocks go back."""
    return timezone.localtime(at).isoformat()


def query_for(moment: Moment) -> str:
    """What keeps a link at the same moment."""
    return "" if moment.is_now else "?" + urlencode({"at": in_address(moment.at)})
