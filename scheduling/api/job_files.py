"""API routes for the folders that ended jobs have left."""

from django.db.models import QuerySet
from django_filters import FilterSet, NumberFilter
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.errors import Conflict, require
from scheduling.models import Job, JobFiles
from scheduling.permissions import may_read
from scheduling.retention.listing import held_by, total_of
from scheduling.retention.summary import summaries_of, summary_of
from scheduling.services.job_files import delete_files


class JobFilesSerializer(serializers.Serializer):
    job = serializers.IntegerField(source="files.job_id")
    name = serializers.CharField(source="files.job.name")
    ended_at = serializers.DateTimeField(source="files.ended_at")
    folder = serializers.CharField(help_text="It holds `checkpoints`, and `work`: the default directory.")
    state = serializers.CharField(source="files.state", help_text="`kept`, `deleting` or `deleted`.")
    size_bytes = serializers.IntegerField(
        source="files.size_bytes", allow_null=True, help_text="Of those two. Null until it is measured."
    )
    measured_at = serializers.DateTimeField(source="files.measured_at", allow_null=True)
    kept_until = serializers.DateTimeField(allow_null=True, help_text="Null if nothing deletes them unasked.")
    deleted_at = serializers.DateTimeField(source="files.deleted_at", allow_null=True)
    problem = serializers.CharField(source="files.problem", help_text="Why measuring or deleting failed.")
    logs_kept_until = serializers.DateTimeField(allow_null=True)
    logs_removed_at = serializers.DateTimeField(allow_null=True)


class FilesTotalSerializer(serializers.Serializer):
    jobs = serializers.IntegerField()
    size_bytes = serializers.IntegerField()
    unmeasured_jobs = serializers.IntegerField(help_text="Of `jobs`, those that the size leaves out.")


class JobFilesFilter(FilterSet):
    sweep = NumberFilter("job__sweep", decimal_places=0, max_digits=18)


class JobFilesViewSet(viewsets.GenericViewSet):
    """The checkpoints and working files of ended jobs. The list has your own, but for empty ones."""

    request: ApiRequest
    queryset = JobFiles.objects.none()
    serializer_class = JobFilesSerializer
    filterset_class = JobFilesFilter
    lookup_field = "job"

    def get_queryset(self) -> QuerySet[JobFiles]:
        return held_by(self.request.user).select_related("job")

    @extend_schema(responses=JobFilesSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        page = self.paginate_queryset(self.filter_queryset(self.get_queryset())) or []
        return self.get_paginated_response(JobFilesSerializer(summaries_of(page), many=True).data)

    @extend_schema(responses=FilesTotalSerializer)
    @action(detail=False)
    def total(self, request: ApiRequest) -> Response:
        return Response(FilesTotalSerializer(total_of(self.get_queryset())).data)

    def retrieve(self, request: ApiRequest, job: str) -> Response:
        found = generics.get_object_or_404(Job, pk=job)
        require(may_read(request.user, found), "A job's files are for those who may read its log.")
        if (summary := summary_of(found)) is None:
            raise Conflict(f"{found} has not ended." if found.is_open else f"{found} never ran.")
        return Response(JobFilesSerializer(summary).data)

    @extend_schema(request=None, responses={202: JobFilesSerializer})
    @action(detail=True, methods=["post"], url_path="delete", url_name="delete")
    def ask_for_deletion(self, request: ApiRequest, job: str) -> Response:
        """For the job's owner. `state` is `deleting` until they are gone. The job's logs stay."""
        asked = delete_files(actor=request.user, jobs=[generics.get_object_or_404(Job, pk=job)])
        return Response(JobFilesSerializer(summaries_of(asked)[0]).data, status.HTTP_202_ACCEPTED)
