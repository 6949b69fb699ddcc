"""API routes for use over time, real and simulated."""

from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from budgets.models import Allocation, Pool
from gpuportal.core import clock

from . import series
from .models import WhatIf
from .views import RECENT
from .what_if.replays import effects


def _numbers(help_text: str, **options: str) -> serializers.ListField:
    return serializers.ListField(child=serializers.FloatField(), help_text=help_text, **options)  # type: ignore[arg-type]


class SeriesSerializer(serializers.Serializer):
    times = serializers.ListField(child=serializers.IntegerField(), help_text="Unix seconds.")


class AllocationUseSerializer(SeriesSerializer):
    left_gpu_seconds = _numbers("The balance at each time.", source="left")
    gpus = _numbers("Mean funded GPUs from each time to the next.")
    refunded = _numbers("The same, of those whose charge was given back. They are not in `gpus`.")
    weight = _numbers("Mean weight from each time to the next.")


class PoolUseSerializer(SeriesSerializer):
    funded = serializers.DictField(
        child=_numbers("Mean GPUs."), help_text="By account at the top of the tree."
    )
    spare = _numbers("Mean GPUs from each time to the next.")
    refunded = _numbers("The same, of funded runs whose charge was given back.")
    outside = _numbers("The same, of work that the portal did not start.")


@extend_schema(responses=AllocationUseSerializer)
@api_view(["GET"])
def allocation_use(request: Request, id: int) -> Response:
    return Response(AllocationUseSerializer(series.allocation_use(get_object_or_404(Allocation, pk=id))).data)


@extend_schema(responses=PoolUseSerializer)
@api_view(["GET"])
def pool_use(request: Request, name: str) -> Response:
    """The last 14 days."""
    use = series.pool_use(get_object_or_404(Pool, name=name), clock.now() - RECENT)
    return Response(PoolUseSerializer(use).data)


class EffectSerializer(serializers.Serializer):
    account = serializers.IntegerField(source="account.pk")
    path = serializers.CharField(source="account.path")
    jobs = serializers.IntegerField()
    gpu_seconds_before = serializers.IntegerField()
    gpu_seconds_after = serializers.IntegerField()
    mean_wait_before_s = serializers.IntegerField()
    mean_wait_after_s = serializers.IntegerField()
    hours_differ = serializers.BooleanField(help_text="By more than chance.")
    waits_differ = serializers.BooleanField(help_text="By more than chance.")


class WhatIfSerializer(serializers.ModelSerializer):
    state = serializers.CharField(help_text="running, done, or lost")
    effects = serializers.SerializerMethodField(help_text="Simulated. Empty until it is done.")

    class Meta:
        model = WhatIf
        fields = ["id", "request", "allocation", "description", "state", "progress", "effects"]

    @extend_schema_field(EffectSerializer(many=True))
    def get_effects(self, what_if: WhatIf) -> Any:
        return EffectSerializer(effects(what_if), many=True).data


class WhatIfViewSet(mixins.RetrieveModelMixin, viewsets.GenericViewSet):
    """A simulation, started by `requests/{id}/what-if/` or `allocations/{id}/what-if/`."""

    queryset = WhatIf.objects.all()
    serializer_class = WhatIfSerializer
