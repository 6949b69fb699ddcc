"""API routes for sweeps."""

import django_filters
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import Input, parsed
from gpuportal.core.web.filters import UsernameFilter
from scheduling.dependencies.declaring import parent_warnings
from scheduling.dependencies.progress import Progress, parents_of, progress_of
from scheduling.jobs.running_out import budget_warning
from scheduling.models import Job, Sweep
from scheduling.permissions import may_read
from scheduling.selectors.sweep_results import results_of_sweep
from scheduling.services import sweeps
from scheduling.services.dependencies import stop_waiting

from . import dependencies as shared
from .job_inputs import SweepInput, max_running_field, terms_in


class SweepSerializer(serializers.Serializer):
    """A job that was submitted again counts once, as its latest try."""

    id = serializers.IntegerField(source="subject.id")
    name = serializers.CharField(source="subject.name")
    owner = serializers.CharField(source="subject.owner.username")
    max_running = serializers.IntegerField(source="subject.max_running", allow_null=True)
    states = serializers.DictField(
        child=serializers.IntegerField(), help_text="How many of its jobs are in each state."
    )
    status = shared.status_field()
    statuses = shared.statuses_field("in_order")


class SubmittedSweepSerializer(SweepSerializer):
    warnings = serializers.SerializerMethodField(help_text="Such as that the budget will not last.")

    def get_warnings(self, progress: Progress) -> list[str]:
        return submission_warnings(progress)


class SweepChangeInput(Input):
    max_running = max_running_field(required=True)


class TrialSerializer(serializers.Serializer):
    id = serializers.IntegerField(help_text="Its latest try.")
    name = serializers.CharField()
    values = serializers.DictField(child=serializers.CharField())
    status = shared.status_field()
    exit_code = serializers.IntegerField(allow_null=True)
    tries = serializers.IntegerField()
    code_changed = serializers.BooleanField(
        help_text="A run of its latest try found that the code had changed."
    )
    ran_seconds = serializers.IntegerField(source="ran_s", help_text="Over all of its tries.")
    charged_gpu_seconds = serializers.IntegerField(source="charged", help_text="Over all of its tries.")
    results = serializers.DictField(child=serializers.FloatField(allow_null=True))


class SpreadSerializer(serializers.Serializer):
    mean = serializers.FloatField(allow_null=True)
    least = serializers.FloatField(allow_null=True)
    most = serializers.FloatField(allow_null=True)
    not_numbers = serializers.IntegerField(help_text="How many reported NaN or infinity.")


class ValueGroupSerializer(serializers.Serializer):
    value = serializers.CharField()
    statuses = shared.statuses_field("tally.in_order")
    mean_ran_seconds = serializers.IntegerField(
        source="mean_ran_s", allow_null=True, help_text="Of the finished."
    )
    charged_gpu_seconds = serializers.IntegerField(source="charged")
    results = serializers.DictField(child=SpreadSerializer(), help_text="Of the finished.")


class SweepResultsSerializer(serializers.Serializer):
    jobs = TrialSerializer(source="trials", many=True)
    by_value = serializers.DictField(child=ValueGroupSerializer(many=True))


class SweepFilter(django_filters.FilterSet):
    owner = UsernameFilter("owner__username")


def submission_warnings(progress: Progress) -> list[str]:
    """For a sweep or a step that was just submitted."""
    subject = progress.subject
    if isinstance(subject, Sweep):
        first, at_once = (
            subject.jobs.earliest("id"),
            min(progress.total, subject.max_running or progress.total),
        )
    else:
        first, at_once = Job.objects.get(pk=subject.pk), 1
    return [*filter(None, [budget_warning(first, copies=at_once)]), *parent_warnings(first)]


class SweepViewSet(viewsets.GenericViewSet):
    """Many jobs in one call. `jobs/?sweep=ID` lists them."""

    queryset = Sweep.objects.only("id", "owner", "name")
    serializer_class = SweepSerializer
    filterset_class = SweepFilter

    def list(self, request: ApiRequest) -> Response:
        refs = [
            sweep.ref for sweep in self.paginate_queryset(self.filter_queryset(self.get_queryset())) or []
        ]
        progress = progress_of(refs)
        return self.get_paginated_response(SweepSerializer([progress[ref] for ref in refs], many=True).data)

    def retrieve(self, request: ApiRequest, pk: str) -> Response:
        ref = self.get_object().ref
        return Response(SweepSerializer(progress_of([ref])[ref]).data)

    @extend_schema(request=SweepInput, responses={201: SubmittedSweepSerializer})
    def create(self, request: ApiRequest) -> Response:
        """Submit a job for each variation, or none of them."""
        ref = sweeps.submit_sweep(actor=request.user, **terms_in(request, SweepInput)).ref
        return Response(SubmittedSweepSerializer(progress_of([ref])[ref]).data, status.HTTP_201_CREATED)

    @extend_schema(request=SweepChangeInput)
    def partial_update(self, request: ApiRequest, pk: str) -> Response:
        """A lower limit stops no job that runs."""
        sweeps.limit_sweep(
            actor=request.user, sweep=self.get_object(), **parsed(SweepChangeInput, request.data)
        )
        return self.retrieve(request, pk)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: ApiRequest, pk: str) -> Response:
        sweeps.cancel_sweep(actor=request.user, sweep=self.get_object())
        return self.retrieve(request, pk)

    @extend_schema(request=shared.RetryInput, responses=shared.RetriedSerializer)
    @action(detail=True, methods=["post"])
    def retry(self, request: ApiRequest, pk: str) -> Response:
        """Submit its failed jobs again, in their places in the sweep. A second call finds none."""
        asked = parsed(shared.RetryInput, request.data)
        tries = sweeps.retry_sweep(actor=request.user, sweep=self.get_object(), **asked)
        return Response(shared.RetriedSerializer(asked | {"jobs": tries}).data)

    @extend_schema(responses=shared.ParentSerializer(many=True))
    @action(detail=True, pagination_class=None, filterset_class=None)
    def parents(self, request: ApiRequest, pk: str) -> Response:
        ref = self.get_object().ref
        return Response(shared.ParentSerializer(parents_of([ref])[ref], many=True).data)

    @extend_schema(request=shared.StopWaitingInput)
    @action(detail=True, methods=["post"], url_path="stop-waiting")
    def stop_waiting(self, request: ApiRequest, pk: str) -> Response:
        """Go ahead without one parent, or without any."""
        stop_waiting(
            actor=request.user, child=self.get_object(), **parsed(shared.StopWaitingInput, request.data)
        )
        return self.retrieve(request, pk)

    @extend_schema(responses=SweepResultsSerializer)
    @action(detail=True, filterset_class=None)
    def results(self, request: ApiRequest, pk: str) -> Response:
        """For each job and each value. `values` and `results` are empty unless you may read its jobs."""
        sweep = self.get_object()
        with_private = may_read(request.user, sweep.jobs.earliest("id"))
        return Response(SweepResultsSerializer(results_of_sweep(sweep, with_private=with_private)).data)
