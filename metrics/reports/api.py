"""API routes for reports, and for having one every week."""

from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from budgets.api.fields import AccountField, PoolField
from budgets.models import Pool
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import Input, parsed
from gpuportal.core.web.exports import json_list_response
from metrics.models import Subscription
from metrics.pyramid import causes, weekly
from metrics.pyramid.figures import Figures
from metrics.pyramid.job_uses import all_jobs
from metrics.pyramid.report import Report, period_between
from metrics.pyramid.waits import WAIT_LIMITS_S

from .tables import AMOUNTS, DELIVERY, PERCENTS


class AccountInQuery(AccountField):
    def to_internal_value(self, data: Any) -> Any:
        is_id = data.isascii() and data.isdecimal() and len(data) < 19
        return super().to_internal_value(int(data) if is_id else data)


class ReportQuery(Input):
    account = AccountInQuery(required=False, help_text="Without it, the whole pool.")
    first_day = serializers.DateField(required=False, help_text="By default, the period is a week.")
    last_day = serializers.DateField(required=False, help_text="By default, today.")


def _amounts(*names: str) -> dict[str, serializers.Field]:
    return {f"{name}_gpu_seconds": serializers.IntegerField(source=name) for name in names}


class FiguresSerializer(serializers.Serializer[Figures]):
    first_day = serializers.DateField(source="period.first_day")
    last_day = serializers.DateField(source="period.last_day")

    def get_fields(self) -> dict[str, serializers.Field]:
        percents = {f"{name}_pct": serializers.FloatField(source=name, allow_null=True) for name in PERCENTS}
        return super().get_fields() | percents | _amounts(*AMOUNTS)


class SummarySerializer(FiguresSerializer):
    short_gpu_seconds = serializers.IntegerField(source="short", help_text="Summed over the projects.")


def _delivery(prefix: str) -> dict[str, serializers.Field]:
    return {
        prefix + name: serializers.FloatField(source=source, allow_null=True)
        if source == "percent"
        else serializers.IntegerField(source=source)
        for name, source in DELIVERY.items()
    }


class DeliverySerializer(serializers.Serializer):
    account = serializers.IntegerField(source="account.pk")
    path = serializers.CharField(source="account.path")
    is_project = serializers.BooleanField(source="account.is_project")

    def get_fields(self) -> dict[str, serializers.Field]:
        return super().get_fields() | _delivery("")


class GroupDeliverySerializer(serializers.Serializer):
    account = serializers.IntegerField(source="account.pk")
    path = serializers.CharField(source="account.path")

    def get_fields(self) -> dict[str, serializers.Field]:
        return super().get_fields() | _delivery("group_")


class SizeWaitsSerializer(serializers.Serializer):
    gpus = serializers.CharField()
    started = serializers.IntegerField()
    still_waiting = serializers.IntegerField()
    mean_s = serializers.IntegerField(allow_null=True)
    histogram = serializers.ListField(
        child=serializers.IntegerField(),
        help_text=f"Waits up to each of {WAIT_LIMITS_S} seconds, and longer.",
    )


class PreemptionsSerializer(serializers.Serializer):
    count = serializers.IntegerField()
    grace_gpu_seconds = serializers.IntegerField(source="grace")
    lost_gpu_seconds = serializers.IntegerField(source="lost")
    mean_wait_to_resume_s = serializers.IntegerField(allow_null=True)


class ReportSerializer(serializers.Serializer):
    pool = serializers.CharField()
    account = serializers.IntegerField(source="account.pk", allow_null=True)
    figures = SummarySerializer()
    trend = FiguresSerializer(many=True)
    accounts = DeliverySerializer(source="figures.projects", many=True, help_text="The projects.")
    groups = GroupDeliverySerializer(source="figures.groups", many=True)
    waits = SizeWaitsSerializer(many=True)
    preemptions = PreemptionsSerializer()


class NodeUseSerializer(serializers.Serializer):
    node = serializers.IntegerField(source="node.pk")
    name = serializers.CharField(source="node.name")
    down_by_cause = serializers.DictField(child=serializers.IntegerField(), help_text="GPU-seconds.")
    held_gpu_seconds = serializers.SerializerMethodField(help_text="Null in a report on one account.")
    held_by_anyone_gpu_seconds = serializers.IntegerField(source="held")

    def get_fields(self) -> dict[str, serializers.Field]:
        return super().get_fields() | _amounts("installed", "empty", "down")

    def get_held_gpu_seconds(self, use: causes.NodeUse) -> int | None:
        return None if self.context["account"] else use.held


class OutageSerializer(serializers.Serializer):
    node = serializers.CharField()
    starts_at = serializers.DateTimeField()
    ends_at = serializers.DateTimeField(allow_null=True, help_text="Null while it lasts.")
    gpus = serializers.IntegerField(source="out_of_service_gpus")
    cause = serializers.CharField()
    reason = serializers.CharField()


class JobUseSerializer(serializers.Serializer):
    job = serializers.IntegerField(source="job.pk", allow_null=True, help_text="Null for outside work.")
    name = serializers.CharField()
    owner = serializers.CharField()
    account = serializers.CharField()
    gpus = serializers.IntegerField()

    def get_fields(self) -> dict[str, serializers.Field]:
        return super().get_fields() | _amounts("held", "busy", "idle", "unknown")


class ReportViewSet(viewsets.GenericViewSet):
    """The pyramid of a pool. While its past is being summed, as after an import, the answer is 409."""

    queryset = Pool.objects.all()
    lookup_field = "name"
    lookup_value_regex = r"[-\w]+"
    pagination_class = None
    filter_backends = []

    @extend_schema(parameters=[ReportQuery], responses=ReportSerializer)
    def retrieve(self, request: ApiRequest, name: str) -> Response:
        return Response(ReportSerializer(self._report()).data)

    @extend_schema(parameters=[ReportQuery], responses=NodeUseSerializer(many=True))
    @action(detail=True)
    def nodes(self, request: ApiRequest, name: str) -> Response:
        """Where each node's GPU time went."""
        report = self._report()
        uses = causes.node_uses(report)
        return Response(NodeUseSerializer(uses, many=True, context={"account": report.account}).data)

    @extend_schema(parameters=[ReportQuery], responses=OutageSerializer(many=True))
    @action(detail=True)
    def outages(self, request: ApiRequest, name: str) -> StreamingHttpResponse:
        """When each node was out of service, and why. The latest first."""
        outages = causes.outages(self._report()).iterator()
        return json_list_response(map(OutageSerializer().to_representation, outages))

    @extend_schema(parameters=[ReportQuery], responses=JobUseSerializer(many=True))
    @action(detail=True)
    def jobs(self, request: ApiRequest, name: str) -> StreamingHttpResponse:
        """Every job, and all outside work, that held a GPU. The idlest first."""
        return json_list_response(map(JobUseSerializer().to_representation, all_jobs(self._report())))

    def _report(self) -> Report:
        asked = parsed(ReportQuery, self.request.query_params)
        return Report(self.get_object(), asked.pop("account", None), period_between(**asked))


class SubscriptionInput(Input):
    pool = PoolField()
    account = AccountField(help_text="The root's id for the whole pool.")


class SubscriptionSerializer(serializers.ModelSerializer):
    pool = serializers.CharField()

    class Meta:
        model = Subscription
        fields = ["id", "pool", "account", "sent_until"]


class SubscriptionViewSet(mixins.ListModelMixin, mixins.DestroyModelMixin, viewsets.GenericViewSet):
    """Your weekly reports."""

    queryset = Subscription.objects.select_related("pool")
    serializer_class = SubscriptionSerializer
    request: ApiRequest

    def get_queryset(self) -> QuerySet[Subscription]:
        return super().get_queryset().filter(user=self.request.user.pk)

    @extend_schema(request=SubscriptionInput, responses={201: SubscriptionSerializer})
    def create(self, request: ApiRequest) -> Response:
        subscription = weekly.subscribe(actor=request.user, **parsed(SubscriptionInput, request.data))
        return Response(SubscriptionSerializer(subscription).data, status.HTTP_201_CREATED)

    def perform_destroy(self, instance: Subscription) -> None:
        weekly.unsubscribe(actor=self.request.user, subscription=instance)
