"""API routes for nodes and GPUs."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import Input, parsed
from scheduling.filters import GpuFilter, NodeFilter
from scheduling.gpu_map.moments import Moment
from scheduling.gpu_map.rows import read_rows
from scheduling.models import Gpu, Node
from scheduling.services import nodes


class NodeSerializer(serializers.ModelSerializer):
    cluster = serializers.CharField(source="cluster.name")
    pool = serializers.CharField(source="cluster.pool.name")
    virtual = serializers.BooleanField(source="cluster.is_virtual")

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
        ]


class NodeDetailSerializer(NodeSerializer):
    empty_by = serializers.SerializerMethodField(help_text="For a draining node that still has runs.")

    class Meta(NodeSerializer.Meta):
        fields = [*NodeSerializer.Meta.fields, "empty_by"]

    def get_empty_by(self, node: Node) -> datetime | None:
        if not node.is_draining:
            return None
        (row,) = read_rows(Node.objects.filter(pk=node.pk), Moment.of(None), few=True)
        return row.empty_by and timezone.localtime(row.empty_by)


class DrainInput(Input):
    reason = serializers.CharField()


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

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def resume(self, request: ApiRequest, pk: str) -> Response:
        return Response(NodeSerializer(nodes.resume_node(actor=request.user, node=self.get_object())).data)


class HolderSerializer(serializers.Serializer):
    job = serializers.IntegerField(source="job_id", allow_null=True, help_text="Null for outside work.")
    name = serializers.CharField()
    owner = serializers.CharField(help_text="A username or, for outside work, the engine's name for them.")
    email = serializers.CharField(source="person.email", allow_null=True)
    project_path = serializers.CharField(source="project.path", allow_null=True)
    funded = serializers.BooleanField()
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
    node_condition = serializers.CharField(
        source="row.condition.word", help_text="Empty if nothing is wrong."
    )
    stale = serializers.BooleanField(source="row.condition.is_stale")
    holder = HolderSerializer(allow_null=True)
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
    places = {seat.gpu_id: (row, seat) for row in rows for seat in row.seats}
    for gpu in gpus:
        row, seat = places[gpu.pk]
        unplaced = row.unplaced if seat.is_pencilled else []
        yield {
            "gpu": gpu,
            "row": row,
            "healthy": gpu.healthy if moment.is_now else None,
            "holder": None if seat.is_pencilled else seat.hold,
            "unplaced": [{"holder": hold, "gpus": count} for hold, count in unplaced],
        }
