"""API routes for maintenance windows."""

from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from budgets.api.fields import PoolField
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import Input, ListField, parsed
from scheduling.filters import MaintenanceFilter
from scheduling.models import Maintenance
from scheduling.services.repairs import maintenance


class CrossingSerializer(serializers.Serializer):
    job = serializers.IntegerField(source="run.job_id")
    gone_by = serializers.DateTimeField(help_text="When its grace will have ended.")


class MaintenanceSerializer(serializers.ModelSerializer):
    pool = serializers.CharField(source="pool.name")
    nodes = serializers.ListField(source="nodes.all", child=serializers.CharField())
    planned_by = serializers.CharField(source="planned_by.username")
    crossing = serializers.SerializerMethodField(help_text="Runs whose slice or grace lasts into it.")
    bookings = serializers.SerializerMethodField(help_text="Those that have GPUs on its nodes in its time.")

    class Meta:
        model = Maintenance
        fields = [
            "id",
            "pool",
            "nodes",
            "starts_at",
            "ends_at",
            "reason",
            "planned_by",
            "crossing",
            "bookings",
        ]

    def get_bookings(self, window: Maintenance) -> list[int]:
        return [booking.pk for booking in maintenance.bookings_crossing(window)]

    @extend_schema_field(CrossingSerializer(many=True))
    def get_crossing(self, window: Maintenance) -> Any:
        return [CrossingSerializer(each).data for each in maintenance.runs_crossing(window)]


class MaintenanceInput(Input):
    pool = PoolField()
    nodes = ListField(
        child=serializers.CharField(),
        required=False,
        help_text="Names, or ranges such as gpu[01-16]. Leave it out for the whole pool.",
    )
    starts_at = serializers.DateTimeField()
    ends_at = serializers.DateTimeField()
    reason = serializers.CharField()


class MaintenanceViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = (
        Maintenance.objects.not_called_off()
        .select_related("pool__settings", "planned_by")
        .prefetch_related("nodes")
    )
    serializer_class = MaintenanceSerializer
    filterset_class = MaintenanceFilter

    @extend_schema(request=MaintenanceInput)
    def create(self, request: ApiRequest) -> Response:
        """Plan a window. No slice is granted that would cross it."""
        window = maintenance.plan_maintenance(actor=request.user, **parsed(MaintenanceInput, request.data))
        return Response(MaintenanceSerializer(window).data, status.HTTP_201_CREATED)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"])
    def end(self, request: ApiRequest, pk: str) -> Response:
        """Call it off or, once it has begun, end it now."""
        maintenance.end_maintenance(actor=request.user, window=self.get_object())
        return Response(status=status.HTTP_204_NO_CONTENT)
