"""API routes for nodes and GPUs."""

from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import Input, parsed
from scheduling.filters import GpuFilter, NodeFilter
from scheduling.holders import runs_on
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


class DrainInput(Input):
    reason = serializers.CharField()


class NodeViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Node.objects.select_related("cluster__pool")
    serializer_class = NodeSerializer
    filterset_class = NodeFilter

    @extend_schema(request=DrainInput)
    @action(detail=True, methods=["post"])
    def drain(self, request: ApiRequest, pk: str) -> Response:
        node = nodes.drain_node(
            actor=request.user, node=self.get_object(), **parsed(DrainInput, request.data)
        )
        return Response(NodeSerializer(node).data)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def resume(self, request: ApiRequest, pk: str) -> Response:
        return Response(NodeSerializer(nodes.resume_node(actor=request.user, node=self.get_object())).data)


class HolderSerializer(serializers.Serializer):
    job = serializers.IntegerField(source="job_id")
    owner = serializers.CharField(source="job.owner.username")
    project_path = serializers.CharField(source="job.project.path")
    funded = serializers.BooleanField()
    slice_ends_at = serializers.DateTimeField()


class GpuSerializer(serializers.ModelSerializer):
    node_name = serializers.CharField(source="node.name")
    holder = serializers.SerializerMethodField()

    class Meta:
        model = Gpu
        fields = [
            "id",
            "node",
            "node_name",
            "index",
            "uuid",
            "model",
            "virtual",
            "healthy",
            "outside_holder",
            "holder",
        ]

    @extend_schema_field(HolderSerializer(allow_null=True))
    def get_holder(self, gpu: Gpu) -> Any:
        run = self.context["runs"].get(gpu.pk)
        return HolderSerializer(run).data if run else None


class GpuViewSet(viewsets.GenericViewSet):
    queryset = Gpu.objects.select_related("node")
    serializer_class = GpuSerializer
    filterset_class = GpuFilter

    @extend_schema(responses=GpuSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        """Who holds which GPU."""
        page = self.paginate_queryset(self.filter_queryset(self.get_queryset())) or []
        return self.get_paginated_response(
            GpuSerializer(page, many=True, context={"runs": runs_on(page)}).data
        )
