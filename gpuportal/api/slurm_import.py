"""API routes for importing a lab from Slurm."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.idempotency import NOT_KEPT
from gpuportal.core.api.inputs import Input, parsed
from gpuportal.lab_file.services import applying
from gpuportal.slurm_import.choices import HELP, Choices
from gpuportal.slurm_import.proposal import propose, require_importer

from .lab_file import LabDifferenceSerializer


def _text(name: str) -> serializers.CharField:
    return serializers.CharField(required=False, max_length=1000, help_text=HELP[name])


class SlurmImportPreviewInput(Input):
    slurm_conf = _text("slurm_conf")
    bin_dir = _text("bin_dir")
    jobs_dir = _text("jobs_dir")
    partitions = serializers.ListField(
        child=serializers.CharField(), required=False, max_length=1000, help_text=HELP["partitions"]
    )
    account = _text("account")
    lab_name = _text("lab_name")
    last_day = serializers.DateField(required=False, help_text=HELP["last_day"])
    govern = serializers.BooleanField(default=False, help_text=HELP["govern"])
    write_associations = serializers.BooleanField(default=False, help_text=HELP["write_associations"])


class SlurmImportInput(SlurmImportPreviewInput):
    fingerprint = serializers.CharField(
        required=False, help_text="The preview's. Answers 409 if it is outdated."
    )


class SlurmImportViewSet(viewsets.ViewSet):
    """For administrators."""

    @extend_schema(request=SlurmImportPreviewInput, responses=LabDifferenceSerializer)
    @action(detail=False, methods=["post"])
    def preview(self, request: ApiRequest) -> Response:
        """What an import of Slurm's accounts, users, shares and partitions would do. Nothing changes."""
        require_importer(request.user)
        lab = propose(Choices(**parsed(SlurmImportPreviewInput, request.data)))
        found = applying.preview(actor=request.user, lab=lab)
        return Response(LabDifferenceSerializer(found).data, headers=NOT_KEPT)

    @extend_schema(request=SlurmImportInput, responses=LabDifferenceSerializer)
    @action(detail=False, methods=["post"])
    def apply(self, request: ApiRequest) -> Response:
        """Import, whole or not at all. The answer is what was done."""
        require_importer(request.user)
        values = parsed(SlurmImportInput, request.data)
        fingerprint = values.pop("fingerprint", None)
        done = applying.apply(actor=request.user, lab=propose(Choices(**values)), fingerprint=fingerprint)
        return Response(LabDifferenceSerializer(done).data)
