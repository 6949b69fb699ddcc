"""API routes for allocations and the ledger."""

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from budgets.filters import AllocationFilter, LedgerFilter
from budgets.models import Allocation, LedgerEntry
from budgets.services import allocations
from budgets.use import balance_of, balances
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import Input, parsed

from .fields import AmountInput


class AllocationSerializer(serializers.Serializer):
    """Reads a `Balance`."""

    id = serializers.IntegerField(source="allocation.pk")
    account = serializers.IntegerField(source="allocation.account_id")
    account_path = serializers.CharField(source="allocation.account.path")
    pool = serializers.CharField(source="allocation.pool.name")
    request = serializers.IntegerField(source="allocation.request_id", allow_null=True)
    state = serializers.CharField(source="allocation.state", help_text="upcoming, active, spent or ended")
    starts_at = serializers.DateTimeField(source="allocation.starts_at")
    ends_at = serializers.DateTimeField(source="allocation.ends_at")
    weight = serializers.FloatField(help_text="In GPUs.")
    granted_gpu_seconds = serializers.IntegerField(source="allocation.granted")
    used_gpu_seconds = serializers.IntegerField(source="used")
    left_gpu_seconds = serializers.IntegerField(source="left")


class GrantInput(AmountInput):
    reason = serializers.CharField(required=False, allow_blank=True)


class CutInput(Input):
    weight = serializers.FloatField(help_text="The weight from now on. 0 ends the allocation.")
    reason = serializers.CharField()


def allocation_response(allocation: Allocation, status_code: int = status.HTTP_200_OK) -> Response:
    return Response(AllocationSerializer(balance_of(allocation)).data, status_code)


class AllocationViewSet(viewsets.GenericViewSet):
    queryset = Allocation.objects.all()
    serializer_class = AllocationSerializer
    filterset_class = AllocationFilter

    @extend_schema(responses=AllocationSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        page = self.paginate_queryset(self.filter_queryset(self.get_queryset())) or []
        rows = balances(Allocation.objects.filter(pk__in=[row.pk for row in page]).order_by("-id"))
        return self.get_paginated_response(AllocationSerializer(rows, many=True).data)

    def retrieve(self, request: ApiRequest, pk: str) -> Response:
        return allocation_response(self.get_object())

    @extend_schema(request=GrantInput)
    def create(self, request: ApiRequest) -> Response:
        """Grant to a child account directly, without a request."""
        allocation = allocations.grant(actor=request.user, **parsed(GrantInput, request.data))
        return allocation_response(allocation, status.HTTP_201_CREATED)

    @extend_schema(request=CutInput)
    @action(detail=True, methods=["post"])
    def cut(self, request: ApiRequest, pk: str) -> Response:
        cut = parsed(CutInput, request.data)
        return allocation_response(
            allocations.cut_allocation(actor=request.user, allocation=self.get_object(), **cut)
        )


class LedgerEntrySerializer(serializers.ModelSerializer):
    actor = serializers.CharField(source="actor.username", allow_null=True, default=None)

    class Meta:
        model = LedgerEntry
        fields = ["id", "allocation", "kind", "gpu_seconds", "at", "actor", "run_id", "note"]


class LedgerViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    queryset = LedgerEntry.objects.select_related("actor")
    serializer_class = LedgerEntrySerializer
    filterset_class = LedgerFilter
