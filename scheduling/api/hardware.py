"""API routes for nodes and GPUs."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, cast

from django.utils import timezone
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import Input, parsed
from scheduling.filters import GpuFilter, NodeFilter
from scheduling.gpu_map.moments import Moment
from scheduling.gpu_map.rows import NodeRow, read_rows
from scheduling.models import Gpu, Node
from scheduling.services.repairs import nodes


class NodeSerializer(serializers.ModelSerializer):
    cluster = serializers.CharField(source="cluster.name")
    pool = serializers.CharField(source="cluster.pool.name")
    virtual = serializers.BooleanField(source="cluster.is_virtual")
    faults = serializers.ListField(
        source="fault_sentences",
        child=serializers.CharField(),
        help_text="One for each GPU that awaits repair.",
    )

    class Meta:
        model = Node
        fields = [
            *(
                "id",
                "name",
                "cluster",
                "pool",
                "virtual",
                "installed_gpus",
                "usable_gpus",
                "cpus",
                "memory_mb",
            ),
            *("labels", "switch", "reachable", "closed_because", "drained_at", "drain_reason", "emptied_at"),
            "faults",
        ]


class KeptSerializer(serializers.Serializer):
    booking = serializers.IntegerField(source="booking.pk")
    project_path = serializers.CharField(source="booking.project.path")
    gpus = serializers.IntegerField(help_text="On this node.")
    starts_at = serializers.DateTimeField(source="booking.starts_at")
    ends_at = serializers.DateTimeField(source="booking.ends_at")


class NodeDetailSerializer(NodeSerializer):
    bookings = serializers.SerializerMethodField(help_text="Those that are not over, the soonest first.")
    empty_by = serializers.SerializerMethodField(help_text="For a draining node that still has runs.")
    drain_waits_for = serializers.SerializerMethodField(
        help_text="What a drain waits for that has no date, such as a pause. `empty_by` is then null."
    )

    class Meta(NodeSerializer.Meta):
        fields = [*NodeSerializer.Meta.fields, "empty_by", "drain_waits_for", "bookings"]

    @extend_schema_field(KeptSerializer(many=True))
    def get_bookings(self, node: Node) -> Any:
        return KeptSerializer(self._row.bookings, many=True).data

    def get_empty_by(self, node: Node) -> datetime | None:
        return timezone.localtime(self._row.empty_by) if node.is_draining and self._row.empty_by else None

    def get_drain_waits_for(self, node: Node) -> str:
        return self._row.drain_waits_for if node.is_draining else ""

    @cached_property
    def _row(self) -> NodeRow:
        return read_rows([cast(Node, self.instance)], Moment.of(None), few=True)[0]


class DrainInput(Input):
    reason = serializers.CharField()


class ResumeInput(Input):
    repaired = serializers.BooleanField(
        required=False,
        help_text="Whether its faulty GPUs are given out again. "
        "Needed if it has a fault that is not the reason for its drain.",
    )


class NodeViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Node.objects.select_related("cluster__pool")
    serializer_class = NodeSerializer
    filterset_class = NodeFilter

    @extend_schema(responses=NodeDetailSerializer)
    def retrieve(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        return Response(NodeDetailSerializer(self.get_object()).data)

    @extend_schema(request=DrainInput, responses=NodeDetailSerializer)
    @action(detail=True, methods=["post"])
    def drain(self, request: ApiRequest, pk: str) -> Response:
        nodes.drain_node(actor=request.user, node=self.get_object(), **parsed(DrainInput, request.data))
        return self.retrieve(request)

    @extend_schema(request=ResumeInput)
    @action(detail=True, methods=["post"])
    def resume(self, request: ApiRequest, pk: str) -> Response:
        node = nodes.resume_node(
            actor=request.user, node=self.get_object(), **parsed(ResumeInput, request.data)
        )
        return Response(NodeSerializer(node).data)


class HolderSerializer(serializers.Serializer):
    job = serializers.IntegerField(source="job_id", allow_null=True, help_text="Null for outside work.")
    name = serializers.CharField()
    owner = serializers.CharField(help_text="A username or, for outside work, the engine's name for them.")
    email = serializers.CharField(source="person.email", allow_null=True)
    project_path = serializers.CharField(source="project.path", allow_null=True)
    funded = serializers.BooleanField()
    refunded = serializers.BooleanField(
        source="is_refunded", help_text="This moment's charge was given back."
    )
    booking = serializers.IntegerField(source="booking_id", allow_null=True, help_text="That it ran in.")
    phase = serializers.CharField(help_text="in_slice, past_slice, spare, stopping or outside.")
    slice_ends_at = serializers.DateTimeField(allow_null=True)


class UnplacedSerializer(serializers.Serializer):
    holder = HolderSerializer()
    gpus = serializers.IntegerField()


class GpuSerializer(serializers.Serializer):
    id = serializers.IntegerField(source="gpu.pk")
    node = serializers.IntegerField(source="gpu.node_id")
    node_name = serializers.CharField(source="row.node.name")
    index = serializers.IntegerField(source="gpu.index")
    uuid = serializers.CharField(source="gpu.uuid")
    model = serializers.CharField(source="gpu.model")
    virtual = serializers.BooleanField(source="gpu.virtual")
    healthy = serializers.BooleanField(allow_null=True, help_text="Null at a past moment.")
    fault = serializers.CharField(help_text="What went wrong, if the portal saw it. Empty at a past moment.")
    node_condition = serializers.CharField(
        source="row.condition.word", help_text="Such as draining or reserved. Empty if it takes work."
    )
    stale = serializers.BooleanField(source="row.condition.is_stale")
    holder = HolderSerializer(allow_null=True)
    kept_for_booking = serializers.IntegerField(
        allow_null=True, help_text="While it is empty, and stands ready for one. Null at a past moment."
    )
    unplaced = UnplacedSerializer(
        many=True, help_text="Work that had some of the node's GPUs, and may have had this one."
    )


class MomentInput(serializers.Serializer):
    at = serializers.DateTimeField(required=False, help_text="A past moment. The default is now.")


class GpuViewSet(viewsets.GenericViewSet):
    queryset = Gpu.objects.all()
    serializer_class = GpuSerializer
    filterset_class = GpuFilter
    own_parameters = ["at"]

    @extend_schema(parameters=[MomentInput], responses=GpuSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        """Who holds which GPU, or held it."""
        moment = Moment.of(parsed(MomentInput, request.query_params).get("at"))
        page = self.paginate_queryset(self.filter_queryset(self.get_queryset())) or []
        return self.get_paginated_response(GpuSerializer(_with_holders(page, moment), many=True).data)


def _with_holders(gpus: Sequence[Gpu], moment: Moment) -> Iterator[dict[str, Any]]:
    rows = read_rows(Node.objects.filter(pk__in={gpu.node_id for gpu in gpus}), moment, few=True)
    places = {slot.gpu_id: (row, slot) for row in rows for slot in row.slots}
    for gpu in gpus:
        row, slot = places[gpu.pk]
        unplaced = row.unplaced if slot.is_pencilled else []
        yield {
            "gpu": gpu,
            "row": row,
            "healthy": gpu.healthy if moment.is_now else None,
            "fault": row.node.fault_of(gpu.index) if moment.is_now else "",
            "holder": None if slot.is_pencilled else slot.hold,
            "kept_for_booking": slot.kept_for,
            "unplaced": [{"holder": hold, "gpus": count} for hold, count in unplaced],
        }
