"""API routes for sweeps."""

from django.db.models import Count
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from gpuportal.core.api.authentication import ApiRequest
from scheduling.jobs.running_out import budget_warning
from scheduling.models import Sweep
from scheduling.services import sweeps

from .job_inputs import SweepInput, terms_in


class SweepSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    owner = serializers.CharField(source="owner.username")
    states = serializers.SerializerMethodField(help_text="How many of its jobs are in each state.")

    def get_states(self, sweep: Sweep) -> dict[str, int]:
        return dict(sweep.jobs.values_list("state").annotate(Count("id")))


class SubmittedSweepSerializer(SweepSerializer):
    warnings = serializers.SerializerMethodField(help_text="Such as that the budget will not last.")

    def get_warnings(self, sweep: Sweep) -> list[str]:
        return list(filter(None, [budget_warning(sweep.jobs.earliest("id"), copies=sweep.jobs.count())]))


class SweepViewSet(mixins.RetrieveModelMixin, viewsets.GenericViewSet):
    """Many jobs in one call. `jobs/?sweep=ID` lists them."""

    queryset = Sweep.objects.select_related("owner")
    serializer_class = SweepSerializer

    @extend_schema(request=SweepInput, responses={201: SubmittedSweepSerializer})
    def create(self, request: ApiRequest) -> Response:
        """Submit a job for each variation, or none of them."""
        sweep = sweeps.submit_sweep(actor=request.user, **terms_in(request, SweepInput))
        return Response(SubmittedSweepSerializer(sweep).data, status.HTTP_201_CREATED)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: ApiRequest, pk: str) -> Response:
        sweeps.cancel_sweep(actor=request.user, sweep=self.get_object())
        return self.retrieve(request)
