"""API routes for pipelines."""

from typing import Any

import django_filters
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from gpuportal import limits
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.idempotency import NOT_KEPT
from gpuportal.core.api.inputs import DictField, Input, parsed
from gpuportal.core.errors import Refused
from gpuportal.core.models import User
from gpuportal.core.web.filters import UsernameFilter
from scheduling.models import Pipeline
from scheduling.pipelines.summary import PipelineSummary, StepSummary, summarise_pipelines
from scheduling.services import pipelines

from . import dependencies as shared
from .job_inputs import SweepInput, variations_field, with_project
from .sweeps import submission_warnings


class StepInput(SweepInput):
    """A job or, with `variations`, a sweep. Its `after` and `after_any` can name other steps too."""

    variations = variations_field(required=False)


class StepsField(DictField):
    child = StepInput()

    def run_child_validation(self, data: Any) -> dict[str, Any]:
        if len(data) > limits.PIPELINE_STEPS:
            raise Refused(f"A pipeline has 1 to {limits.PIPELINE_STEPS} steps.", field="steps")
        steps = {}
        for name, terms in data.items():
            step = StepInput(data=terms)
            # The usual message would not say which of the steps is at fault.
            if not step.is_valid():
                field, cause = next(iter(step.errors.items()))
                while isinstance(cause, dict | list):
                    cause = next(iter(cause.values() if isinstance(cause, dict) else cause))
                where = "" if field == "non_field_errors" else f", {field}"
                raise Refused(f"The step {name[:60]}{where}: {cause}", field="steps")
            steps[name] = dict(step.validated_data)
        return steps


class PipelineInput(Input):
    name = serializers.CharField(required=False, allow_blank=True)
    steps = StepsField(help_text="By name, in any order.")


class StepSerializer(serializers.Serializer):
    name = serializers.CharField(source="step.name")
    job = serializers.SerializerMethodField(help_text="Its latest try. Null for a sweep.")
    sweep = serializers.IntegerField(source="step.sweep_id", allow_null=True)
    status = shared.status_field("progress.status")
    statuses = shared.statuses_field("progress.in_order")
    parents = shared.ParentSerializer(many=True)

    def get_job(self, step: StepSummary) -> int | None:
        return None if step.progress.is_sweep else step.progress.subject.pk


class PipelineSerializer(serializers.Serializer):
    id = serializers.IntegerField(source="pipeline.id")
    name = serializers.CharField(source="pipeline.name")
    owner = serializers.CharField(source="pipeline.owner.username")
    submitted_at = serializers.DateTimeField(source="pipeline.submitted_at")
    status = shared.status_field("tally.status")
    statuses = shared.statuses_field("tally.in_order")
    steps = StepSerializer(many=True, help_text="Each after its parents.")


class SubmittedPipelineSerializer(PipelineSerializer):
    warnings = serializers.SerializerMethodField(help_text="Such as that the budget will not last.")

    def get_warnings(self, summary: PipelineSummary) -> list[str]:
        return pipeline_warnings(summary)


class CheckedStepSerializer(serializers.Serializer):
    name = serializers.CharField(source="step.name")
    jobs = serializers.IntegerField(source="size")
    gpus = serializers.IntegerField(source="first.gpus", help_text="For each job.")
    pool = serializers.CharField(source="first.pool.name")
    pools = serializers.ListField(child=serializers.CharField(), source="first.pools")
    after = serializers.ListField(child=serializers.CharField(), source="parents.after")
    after_any = serializers.ListField(child=serializers.CharField(), source="parents.after_any")


class PipelineFilter(django_filters.FilterSet):
    owner = UsernameFilter("owner__username")


def pipeline_warnings(summary: PipelineSummary) -> list[str]:
    return list(dict.fromkeys(each for step in summary.steps for each in submission_warnings(step.progress)))


def pipeline_in(data: Any, user: User) -> dict[str, Any]:
    terms = parsed(PipelineInput, data)
    return terms | {"steps": {name: with_project(step, user) for name, step in terms["steps"].items()}}


class PipelineViewSet(viewsets.GenericViewSet):
    """Named jobs and sweeps that wait for each other. `jobs/?pipeline=ID` lists their jobs."""

    queryset = Pipeline.objects.select_related("owner")
    serializer_class = PipelineSerializer
    filterset_class = PipelineFilter

    def list(self, request: ApiRequest) -> Response:
        page = self.paginate_queryset(self.filter_queryset(self.get_queryset())) or []
        return self.get_paginated_response(PipelineSerializer(summarise_pipelines(page), many=True).data)

    def retrieve(self, request: ApiRequest, pk: str) -> Response:
        return Response(PipelineSerializer(summarise_pipelines([self.get_object()])[0]).data)

    @extend_schema(request=PipelineInput, responses={201: SubmittedPipelineSerializer})
    def create(self, request: ApiRequest) -> Response:
        """Submit all of its steps, or none of them."""
        pipeline = pipelines.submit_pipeline(actor=request.user, **pipeline_in(request.data, request.user))
        summary = summarise_pipelines([pipeline])[0]
        return Response(SubmittedPipelineSerializer(summary).data, status.HTTP_201_CREATED)

    @extend_schema(request=PipelineInput, responses=CheckedStepSerializer(many=True))
    @action(detail=False, methods=["post"], pagination_class=None, filterset_class=None)
    def check(self, request: ApiRequest) -> Response:
        """Check it as for a submission, and list its steps in order. Nothing is submitted."""
        _, drafts = pipelines.draft_pipeline(actor=request.user, **pipeline_in(request.data, request.user))
        return Response(CheckedStepSerializer(drafts, many=True).data, headers=NOT_KEPT)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: ApiRequest, pk: str) -> Response:
        """Cancel all of its jobs that have not ended."""
        pipelines.cancel_pipeline(actor=request.user, pipeline=self.get_object())
        return self.retrieve(request, pk)

    @extend_schema(request=shared.RetryInput, responses=shared.RetriedSerializer)
    @action(detail=True, methods=["post"])
    def retry(self, request: ApiRequest, pk: str) -> Response:
        """Submit its failed jobs again, in their places in the pipeline. A second call finds none."""
        asked = parsed(shared.RetryInput, request.data)
        tries = pipelines.retry_pipeline(actor=request.user, pipeline=self.get_object(), **asked)
        return Response(shared.RetriedSerializer(asked | {"jobs": tries}).data)
