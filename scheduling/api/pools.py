"""API routes for pools: their settings and their standings."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from budgets.models import Pool
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import DurationField, Input, parsed
from scheduling.models import PoolSettings
from scheduling.selectors.standings import standings
from scheduling.services import clusters, pools, reconciliation
from scheduling.services.repairs import maintenance


class SettingsSerializer(Input, serializers.ModelSerializer):
    class Meta:
        model = PoolSettings
        fields = PoolSettings.names()

    def get_fields(self) -> dict[str, Any]:
        """As everywhere in the API, `min_slice_s` is `min_slice`, with units."""
        fields = super().get_fields()
        for name in [name for name in fields if name.endswith("_s")]:
            plain = fields.pop(name)
            fields[name.removesuffix("_s")] = DurationField(
                source=name, required=False, allow_null=plain.allow_null, help_text=plain.label
            )
        return fields


class PoolSerializer(serializers.ModelSerializer):
    settings = SettingsSerializer()
    paused_because = serializers.CharField(source="pause.reason", allow_null=True)
    usual_slice = DurationField(
        source="settings.usual_slice_s", help_text="What the form offers a job that is to be sliced."
    )

    class Meta:
        model = Pool
        fields = ["name", "gpus", "paused_because", "usual_slice", "settings"]


class PoolInput(Input):
    name = serializers.CharField()
    virtual_nodes = serializers.IntegerField(
        required=False, help_text="Leave out for this machine's real GPUs."
    )
    virtual_gpus = serializers.IntegerField(required=False, help_text="On each virtual node.")
    governed = serializers.BooleanField(default=True, help_text="False to watch it, and change nothing.")
    settings = SettingsSerializer(required=False)


class PoolChangeInput(Input):
    gpus = serializers.IntegerField(required=False, min_value=0)
    settings = SettingsSerializer(required=False)


class PauseInput(Input):
    reason = serializers.CharField()


class VerdictSerializer(serializers.Serializer):
    differences = serializers.ListField(child=serializers.CharField(), help_text="The first of them.")


class StandingSerializer(serializers.Serializer):
    account = serializers.IntegerField(source="account.pk")
    path = serializers.CharField(source="account.path")
    weight = serializers.FloatField()
    held = serializers.IntegerField(help_text="Funded GPUs, with those earmarked for it.")
    spare = serializers.IntegerField()
    standing = serializers.FloatField(allow_null=True)
    within_share = serializers.BooleanField()
    waiting_jobs = serializers.IntegerField()


class PoolViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Pool.objects.select_related("settings", "pause")
    serializer_class = PoolSerializer
    lookup_field = "name"
    lookup_value_regex = "[-a-zA-Z0-9_]+"

    @extend_schema(request=PoolInput)
    def create(self, request: ApiRequest) -> Response:
        """Create a pool of this machine's GPUs, or of virtual ones."""
        options = parsed(PoolInput, request.data)
        settings = options.pop("settings", {})
        pool = clusters.create_local_pool(actor=request.user, **options, **settings)
        return Response(PoolSerializer(pool).data, status.HTTP_201_CREATED)

    @extend_schema(request=PoolChangeInput)
    def partial_update(self, request: ApiRequest, name: str) -> Response:
        changes = parsed(PoolChangeInput, request.data)
        settings = changes.pop("settings", {})
        pool = pools.change_pool(actor=request.user, pool=self.get_object(), **changes, **settings)
        return Response(PoolSerializer(pool).data)

    @extend_schema(request=PauseInput)
    @action(detail=True, methods=["post"])
    def pause(self, request: ApiRequest, name: str) -> Response:
        """Start nothing and preempt nobody, until the pool is resumed."""
        maintenance.pause_pool(actor=request.user, pool=self.get_object(), **parsed(PauseInput, request.data))
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def resume(self, request: ApiRequest, name: str) -> Response:
        maintenance.resume_pool(actor=request.user, pool=self.get_object())
        return self.retrieve(request)

    @extend_schema(request=None, responses=VerdictSerializer)
    @action(detail=True, methods=["post"])
    def verify(self, request: ApiRequest, name: str) -> Response:
        """Work out every balance afresh from runs and grants, and check rule 1."""
        return Response(
            {"differences": reconciliation.verify_books(actor=request.user, pool=self.get_object())}
        )

    @extend_schema(responses=StandingSerializer(many=True))
    @action(detail=True, pagination_class=None)
    def standings(self, request: ApiRequest, name: str) -> Response:
        """The whole tree, with the figures of the planner's last pass."""
        return Response(StandingSerializer(standings(self.get_object()), many=True).data)
