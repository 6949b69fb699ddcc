"""API routes for a job's activity, flags and exemptions."""

from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.decorators import action, api_view
from rest_framework.request import Request
from rest_framework.response import Response

from budgets.api.money import MoneySerializer, WithPriceBook
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import DurationField, IdField, Input, parsed
from metrics.models import Exemption, Flag
from scheduling.models import Job

from . import exemptions
from .activity import activity_of


class ActivitySerializer(serializers.Serializer):
    busy_gpu_seconds = serializers.IntegerField(source="busy")
    idle_gpu_seconds = serializers.IntegerField(source="idle")
    unknown_gpu_seconds = serializers.IntegerField(source="unknown", help_text="Held without a sample.")


@extend_schema(responses=ActivitySerializer)
@api_view(["GET"])
def job_activity(request: Request, id: int) -> Response:
    """Whether a job's GPUs worked, over all of its runs."""
    return Response(ActivitySerializer(activity_of(get_object_or_404(Job, pk=id))).data)


class FlagSerializer(WithPriceBook, serializers.ModelSerializer):
    cluster = serializers.CharField()
    job = serializers.IntegerField(source="run.job_id", allow_null=True)
    idle_gpu_seconds = serializers.IntegerField()
    cost = serializers.SerializerMethodField(help_text="What those are worth. Null without a price.")

    class Meta:
        model = Flag
        exclude = ["run", "cleared_at"]

    @extend_schema_field(MoneySerializer(allow_null=True))
    def get_cost(self, flag: Flag) -> Any:
        cost = flag.cost_at(self.book)
        return cost and MoneySerializer(cost).data


class FlagViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    """Parked and underused work, and processes on GPUs that no run holds, as of now."""

    queryset = Flag.objects.raised().select_related("run", "cluster")
    serializer_class = FlagSerializer
    filterset_fields = ["kind"]


class ExemptionSerializer(serializers.ModelSerializer):
    state = serializers.CharField(help_text="pending, refused, active or expired")
    length = DurationField(source="length_s")

    class Meta:
        model = Exemption
        exclude = ["length_s"]


class ExemptionInput(Input):
    job = IdField(Job.objects.all())
    length = DurationField(source="length_s")
    reason = serializers.CharField()


class ExemptionViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    """Leave for a job to hold idle GPUs, for a time."""

    queryset = Exemption.objects.all()
    serializer_class = ExemptionSerializer
    filterset_fields = ["job"]

    @extend_schema(request=ExemptionInput)
    def create(self, request: ApiRequest) -> Response:
        exemption = exemptions.ask_for_exemption(actor=request.user, **parsed(ExemptionInput, request.data))
        return Response(ExemptionSerializer(exemption).data, status.HTTP_201_CREATED)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def grant(self, request: ApiRequest, pk: str) -> Response:
        return self._decide(request, granted=True)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def refuse(self, request: ApiRequest, pk: str) -> Response:
        return self._decide(request, granted=False)

    def _decide(self, request: ApiRequest, *, granted: bool) -> Response:
        exemption = exemptions.decide_exemption(
            actor=request.user, exemption=self.get_object(), granted=granted
        )
        return Response(ExemptionSerializer(exemption).data)
