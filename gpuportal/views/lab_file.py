"""Uploading a lab file or a spreadsheet of people, seeing the difference, and confirming it."""

import base64
from collections.abc import Callable
from io import BytesIO
from typing import Any, BinaryIO

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header

from gpuportal.core.errors import Refused
from gpuportal.core.lib.plurals import counted
from gpuportal.core.lib.tables import InputError
from gpuportal.core.web.pages import PageRequest, posted
from gpuportal.lab_file.description import Lab
from gpuportal.lab_file.formats import read_by_name
from gpuportal.lab_file.formats.people_sheet import read_people
from gpuportal.lab_file.formats.writing import lab_as_yaml
from gpuportal.lab_file.services import applying

Reader = Callable[[BinaryIO, str], Lab]


class UploadForm(forms.Form):
    file = forms.FileField(allow_empty_file=True)
    remove = forms.BooleanField(
        label="Remove what the file leaves out",
        required=False,
        help_text="People are deactivated, roles ended and accounts archived. All history stays.",
    )
    invite = forms.BooleanField(label="Mail each new person a link to choose a password", required=False)

    def __init__(self, *args: Any, may_remove: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not may_remove:
            del self.fields["remove"]
        if not settings.SENDS_MAIL:
            del self.fields["invite"]


class ConfirmingForm(forms.Form):
    """Carries the file that was shown, so that the portal keeps nothing between the two steps."""

    name = forms.CharField(max_length=255, widget=forms.HiddenInput)
    content = forms.CharField(widget=forms.HiddenInput)
    remove = forms.BooleanField(required=False, widget=forms.HiddenInput)
    invite = forms.BooleanField(required=False, widget=forms.HiddenInput)

    def clean_content(self) -> bytes:
        try:
            return base64.b64decode(self.cleaned_data["content"])
        except ValueError:
            raise forms.ValidationError("The file did not arrive whole.") from None


def download(request: PageRequest) -> HttpResponse:
    applying.require_administrator(request.user)
    headers = {"Content-Disposition": content_disposition_header(True, "lab.yaml")}
    return HttpResponse(lab_as_yaml(), content_type="application/yaml; charset=utf-8", headers=headers)


def lab_file(request: PageRequest) -> HttpResponse:
    return _upload(request, "lab_file/lab.html", read_by_name, may_remove=True, then="lab-file")


def people_sheet(request: PageRequest) -> HttpResponse:
    return _upload(request, "lab_file/people.html", read_people, may_remove=False, then="people")


def _upload(
    request: PageRequest, template: str, read: Reader, *, may_remove: bool, then: str
) -> HttpResponse:
    applying.require_administrator(request.user)
    form = UploadForm(posted(request), request.FILES or None, may_remove=may_remove)
    if (confirming := ConfirmingForm(posted(request))).is_valid():
        sent, fingerprint = confirming.cleaned_data, request.POST.get("fingerprint", "")
    elif form.is_valid():
        file = form.cleaned_data.pop("file")
        sent, fingerprint = form.cleaned_data | {"name": file.name, "content": file.read()}, None
    else:
        return render(request, template, {"form": form})

    try:
        lab = read(BytesIO(sent["content"]), sent["name"])
    except InputError as error:
        form.add_error("file", str(error))
        return render(request, template, {"form": form})

    choices = {"remove": sent.get("remove", False), "invite": sent.get("invite", False)}
    if fingerprint is not None:
        try:
            done = applying.apply(actor=request.user, lab=lab, fingerprint=fingerprint, **choices)
        except Refused as refusal:
            messages.error(request, str(refusal))
        else:
            messages.success(request, f"Applied {counted(len(done.changes), 'change')} from {sent['name']}.")
            return redirect(then)
    context = {
        "name": sent["name"],
        "difference": applying.preview(actor=request.user, lab=lab, **choices),
        "form": ConfirmingForm(initial=sent | {"content": base64.b64encode(sent["content"]).decode()}),
    }
    return render(request, "lab_file/confirm.html", context)
