"""API routes for planning the next period."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from budgets.accounting.periods import Period
from budgets.api.fields import AccountField, PoolField
from budgets.models import Allocation
from budgets.rollover.calendar import next_period
from budgets.selectors.balances import balances
from budgets.services.rollover import apply_rollover, preview_rollover
from gpuportal.api.allocations import AllocationSerializer
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.idempotency import NOT_KEPT
from gpuportal.core.api.inputs import Input, ListField, parsed


class WeightInput(Input):
    account = AccountField()
    weight = serializers.FloatField()


class PlanInput(Input):
    account = AccountField(help_text="The account whose subtree is planned.")
    pool = PoolField()
    first_day = serializers.DateField(required=False, help_text="By default, when most allocations end.")
    last_day = serializers.DateField(required=False)
    weights = ListField(
        child=WeightInput(), default=list, help_text="The changed rows. Others keep their proportions."
    )


class ApplyInput(PlanInput):
    fingerprint = serializers.CharField(
        required=False, help_text="The preview's. Answers 409 if it is outdated."
    )


class RowSerializer(serializers.Serializer):
    account = serializers.IntegerField(source="account.pk")
    path = serializers.CharField(source="account.path")
    weight_now = serializers.FloatField()
    weight = serializers.FloatField()
    gpu_seconds = serializers.IntegerField(help_text="What the plan would grant.")
    lapsing_gpu_seconds = serializers.IntegerField(source="lapsing")
    is_unfunded = serializers.BooleanField()
    may_change = serializers.BooleanField()
    error = serializers.CharField()


class TableSerializer(serializers.Serializer):
    first_day = serializers.DateField(source="period.first_day")
    last_day = serializers.DateField(source="period.last_day")
    available = serializers.FloatField()
    rows = RowSerializer(many=True)
    problems = serializers.ListField(source="errors", child=serializers.CharField())
    fingerprint = serializers.CharField()


class RolloverViewSet(viewsets.ViewSet):
    @extend_schema(request=PlanInput, responses=TableSerializer)
    @action(detail=False, methods=["post"])
    def preview(self, request: ApiRequest) -> Response:
        """Work the table out. Nothing changes."""
        table = preview_rollover(actor=request.user, **_plan(parsed(PlanInput, request.data)))
        return Response(TableSerializer(table).data, headers=NOT_KEPT)

    @extend_schema(request=ApplyInput, responses={201: AllocationSerializer(many=True)})
    @action(detail=False, methods=["post"])
    def apply(self, request: ApiRequest) -> Response:
        """Grant the whole table, or nothing."""
        granted = apply_rollover(actor=request.user, **_plan(parsed(ApplyInput, request.data)))
        rows = balances(Allocation.objects.filter(pk__in=[each.pk for each in granted]).order_by("id"))
        return Response(AllocationSerializer(rows, many=True).data, status.HTTP_201_CREATED)


def _plan(values: dict[str, Any]) -> dict[str, Any]:
    usual = next_period(values["account"], values["pool"])
    values["period"] = Period(
        values.pop("first_day", usual.first_day), values.pop("last_day", usual.last_day)
    )
    values["weights"] = {row["account"].pk: row["weight"] for row in values["weights"]}
    return values
