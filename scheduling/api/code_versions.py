"""API routes for the code that jobs are submitted with, and those that a run's prologue calls."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers, status
from rest_framework.decorators import api_view, authentication_classes, permission_classes
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from gpuportal import limits
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.idempotency import NOT_KEPT
from gpuportal.core.api.inputs import DictField, Input, ListField, parsed
from scheduling.code_versions.wording import describe_check, describe_version
from scheduling.models import CodeVersion, Job
from scheduling.services import code_versions

TEXT = "text/plain; charset=utf-8"


def _text(help_text: str, longest: int = limits.PATH_LENGTH) -> Any:
    return serializers.CharField(
        required=False, allow_blank=True, trim_whitespace=False, max_length=longest, help_text=help_text
    )


class CodeVersionInput(Input):
    commit = _text("Its hash. It is enough by itself: a node that has git then compares it.", 64)
    branch = _text("Only to be shown.", 255)
    folder = _text("The project's top, on the submitter's machine.")
    subfolder = _text("The way from there to the job's working directory.")
    edited_files = ListField(
        child=serializers.CharField(), required=False, help_text="What differs from the commit."
    )
    diff = _text("The uncommitted changes. Only the job's owner can read them.", limits.CALL_BYTES)
    diff_is_cut = serializers.BooleanField(required=False)
    files = DictField(
        child=serializers.CharField(), required=False, help_text="The SHA-256 of each file of code."
    )
    snapshot = _text(
        "A .tar.gz in base64, with those files under code/. Every run then runs from it.", limits.CALL_BYTES
    )


class CodeVersionSerializer(serializers.ModelSerializer):
    sentence = serializers.SerializerMethodField()
    edited_files = serializers.ListField(child=serializers.CharField(), help_text="The first few.")
    is_kept = serializers.BooleanField(help_text="Whether its diff and its snapshot are still stored.")

    class Meta:
        model = CodeVersion
        fields = [
            *("id", "sentence", "commit", "branch", "folder", "subfolder", "edited_files", "edited_count"),
            *("diff_is_cut", "is_snapshot", "is_kept"),
        ]

    def get_sentence(self, version: CodeVersion) -> str:
        job = self.root.instance
        return describe_version(version, is_sweeps=isinstance(job, Job) and job.has_sweeps_code)


class RunCodeSerializer(serializers.Serializer):
    sentence = serializers.CharField()
    changed = serializers.BooleanField(allow_null=True, help_text="Null if that is not known.")
    commit = serializers.CharField(help_text="Only if its node went by git, and not by checksums.")
    files = serializers.ListField(
        child=serializers.CharField(),
        help_text="The first few that differ: from `commit`, or else the submission.",
    )


class CodeVersionsView(APIView):
    @extend_schema(request=CodeVersionInput, responses={201: CodeVersionSerializer})
    def post(self, request: ApiRequest) -> Response:
        """Describe your code. The answer's `id`, which a repeat shares, goes in a job's `code_version`."""
        described = parsed(CodeVersionInput, request.data)
        version = code_versions.store_code_version(actor=request.user, **described)
        return Response(CodeVersionSerializer(version).data, status.HTTP_201_CREATED, headers=NOT_KEPT)


class DiffView(APIView):
    @extend_schema(responses=inline_serializer("Diff", {"diff": serializers.CharField()}))
    def get(self, request: ApiRequest, id: int) -> Response:
        """For its owner: what was not committed when the job was submitted, as a patch."""
        job = get_object_or_404(Job, pk=id)
        return Response({"diff": code_versions.read_diff(actor=request.user, job=job)})


@extend_schema(responses={(200, "text/plain"): OpenApiTypes.STR})
@api_view(["GET"])
@authentication_classes([])
@permission_classes([])
def checksums(request: Request, key: str) -> HttpResponse:
    """For a run's node. Its address is its only credential."""
    return HttpResponse(code_versions.read_checksums(token=key), TEXT, headers=NOT_KEPT)


@extend_schema(responses={(200, "application/gzip"): OpenApiTypes.BINARY})
@api_view(["GET"])
@authentication_classes([])
@permission_classes([])
def snapshot(request: Request, key: str) -> HttpResponse:
    """For a run's node. Its address is its only credential."""
    return HttpResponse(code_versions.read_snapshot(token=key), "application/gzip", headers=NOT_KEPT)


@extend_schema(request={"text/plain": OpenApiTypes.STR}, responses={(200, "text/plain"): OpenApiTypes.STR})
@api_view(["POST"])
@authentication_classes([])
@permission_classes([])
def report(request: Request, key: str) -> HttpResponse:
    """A run's node says what code it found. The answer is a line for the run's log, if that has changed."""
    check = code_versions.note_code(token=key, report=request.body.decode(errors="replace"))
    return HttpResponse(f"GPU Portal: {describe_check(check)}\n" if check.changed else "", TEXT)
