"""API routes for the lab as a file, and for people from a spreadsheet."""

import base64
from io import BytesIO
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.idempotency import NOT_KEPT
from gpuportal.core.api.inputs import Input, parsed
from gpuportal.core.errors import Refused
from gpuportal.core.lib.tables import InputError
from gpuportal.lab_file.description import Lab
from gpuportal.lab_file.formats.people_sheet import read_people
from gpuportal.lab_file.formats.reading import read_lab
from gpuportal.lab_file.formats.writing import lab_as_yaml
from gpuportal.lab_file.services import applying

FORMATS = ("yaml", "csv", "xlsx")


class LabFileSerializer(serializers.Serializer):
    yaml = serializers.CharField()


class LabPreviewInput(Input):
    yaml = serializers.CharField(required=False, trim_whitespace=False, help_text="The text of a lab file.")
    csv = serializers.CharField(required=False, trim_whitespace=False, help_text="Or a table of people.")
    xlsx = serializers.CharField(required=False, help_text="Or a workbook of people, in Base64.")
    remove = serializers.BooleanField(default=False, help_text="Take away what the lab file leaves out.")
    invite = serializers.BooleanField(default=False, help_text="Mail each new person a password link.")


class LabApplyInput(LabPreviewInput):
    fingerprint = serializers.CharField(
        required=False, help_text="The preview's. Answers 409 if it is outdated."
    )


class LabChangeSerializer(serializers.Serializer):
    section = serializers.CharField()
    kind = serializers.CharField(help_text="add, change or remove.")
    subject = serializers.CharField()
    detail = serializers.CharField()


class LabDifferenceSerializer(serializers.Serializer):
    changes = LabChangeSerializer(many=True)
    kept = LabChangeSerializer(many=True, help_text="What `remove` would also do.")
    notes = serializers.ListField(child=serializers.CharField())
    problems = serializers.ListField(child=serializers.CharField(), help_text="Each stops it being applied.")
    fingerprint = serializers.CharField()


class LabViewSet(viewsets.ViewSet):
    """For administrators."""

    @extend_schema(responses=LabFileSerializer)
    @action(detail=False)
    def export(self, request: ApiRequest) -> Response:
        """People, tree, pools and their settings."""
        applying.require_administrator(request.user)
        return Response({"yaml": lab_as_yaml()})

    @extend_schema(request=LabPreviewInput, responses=LabDifferenceSerializer)
    @action(detail=False, methods=["post"])
    def preview(self, request: ApiRequest) -> Response:
        """How the portal differs from a file. Nothing changes."""
        found = applying.preview(**_arguments(request, LabPreviewInput))
        return Response(LabDifferenceSerializer(found).data, headers=NOT_KEPT)

    @extend_schema(request=LabApplyInput, responses=LabDifferenceSerializer)
    @action(detail=False, methods=["post"])
    def apply(self, request: ApiRequest) -> Response:
        """Make the portal as the file says, whole or not at all. The answer is what was done."""
        return Response(LabDifferenceSerializer(applying.apply(**_arguments(request, LabApplyInput))).data)


def _arguments(request: ApiRequest, input_class: type[Input]) -> dict[str, Any]:
    applying.require_administrator(request.user)
    values = parsed(input_class, request.data)
    given = [name for name in FORMATS if name in values]
    if len(given) != 1:
        raise Refused("Give one of yaml, csv and xlsx.")
    lab = _read(given[0], values.pop(given[0]))
    return values | {"actor": request.user, "lab": lab}


def _read(field: str, text: str) -> Lab:
    try:
        content = base64.b64decode(text) if field == "xlsx" else text.encode()
    except ValueError:
        raise Refused("That is not Base64.", field=field) from None
    try:
        return (read_lab if field == "yaml" else read_people)(BytesIO(content), field)
    except InputError as error:
        raise Refused(str(error), field=field) from error
