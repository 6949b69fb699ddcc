"""API routes that say what a change would do. Each takes the change's own input, and changes nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from budgets.api.accounts import MoveInput
from budgets.api.fields import AccountField, AllocationField, with_period
from budgets.api.request_serializers import ApprovalInput
from budgets.models import Pool, Request
from budgets.selectors.previews import preview
from budgets.services import accounts, allocations, decisions, loans, moving
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.idempotency import NOT_KEPT
from gpuportal.core.api.inputs import IdField, Input, parsed

from . import allocations as inputs


class WeightStepSerializer(serializers.Serializer):
    starts_at = serializers.DateTimeField()
    ends_at = serializers.DateTimeField()
    before = serializers.FloatField()
    after = serializers.FloatField()


class AllocationEffectSerializer(serializers.Serializer):
    allocation = serializers.IntegerField(
        source="before.allocation.pk", allow_null=True, help_text="Null for one that the change would make."
    )
    account_path = serializers.CharField(source="after.allocation.account.path")
    left_gpu_seconds_before = serializers.IntegerField(source="before.left", default=0)
    left_gpu_seconds_after = serializers.IntegerField(source="after.left")
    weights = WeightStepSerializer(many=True, help_text="From now on, with loans.")


class OfAllocation(Input):
    allocation = AllocationField()


class CutPreviewInput(OfAllocation, inputs.CutInput):
    pass


class HandBackPreviewInput(OfAllocation, inputs.HandBackInput):
    pass


class TransferPreviewInput(OfAllocation, inputs.TransferInput):
    pass


class LoanPreviewInput(OfAllocation, inputs.LoanInput):
    pass


class RecallPreviewInput(OfAllocation, inputs.RecallInput):
    pass


class MovePreviewInput(MoveInput):
    account = AccountField()


class ApprovalPreviewInput(ApprovalInput):
    request = IdField(Request.objects.exclude(sent_at=None))


def _route(shape: type[Input], **options: Any) -> Callable[[Any], Any]:
    describe = extend_schema(request=shape, responses=AllocationEffectSerializer(many=True))
    return lambda method: describe(action(detail=False, methods=["post"], **options)(method))


class PreviewViewSet(viewsets.ViewSet):
    @_route(inputs.GrantInput)
    def grant(self, request: ApiRequest) -> Response:
        values = parsed(inputs.GrantInput, request.data)
        return _answer(request, allocations.grant, values, values["pool"])

    @_route(ApprovalPreviewInput)
    def approve(self, request: ApiRequest) -> Response:
        values = parsed(ApprovalPreviewInput, request.data)
        asked = values["request"]
        pool = None if asked.new_project else asked.pool
        return _answer(request, decisions.approve_request, with_period(asked.period, values), pool)

    @_route(CutPreviewInput)
    def cut(self, request: ApiRequest) -> Response:
        return _of_allocation(request, allocations.cut_allocation, parsed(CutPreviewInput, request.data))

    @_route(HandBackPreviewInput, url_path="hand-back")
    def hand_back(self, request: ApiRequest) -> Response:
        return _of_allocation(request, moving.hand_back, parsed(HandBackPreviewInput, request.data))

    @_route(TransferPreviewInput)
    def transfer(self, request: ApiRequest) -> Response:
        return _of_allocation(request, moving.transfer, parsed(TransferPreviewInput, request.data))

    @_route(LoanPreviewInput)
    def lend(self, request: ApiRequest) -> Response:
        return _of_allocation(request, loans.lend, parsed(LoanPreviewInput, request.data))

    @_route(RecallPreviewInput)
    def recall(self, request: ApiRequest) -> Response:
        values = parsed(RecallPreviewInput, request.data)
        return _of_allocation(request, loans.recall_loan, with_period(values["allocation"].period, values))

    @_route(MovePreviewInput)
    def move(self, request: ApiRequest) -> Response:
        return _answer(request, accounts.move_account, parsed(MovePreviewInput, request.data), None)


def _of_allocation(request: ApiRequest, service: Callable[..., object], values: dict[str, Any]) -> Response:
    return _answer(request, service, values, values["allocation"].pool)


def _answer(
    request: ApiRequest, service: Callable[..., object], values: dict[str, Any], pool: Pool | None
) -> Response:
    effects = preview(partial(service, actor=request.user, **values), pool=pool)
    return Response(AllocationEffectSerializer(effects, many=True).data, headers=NOT_KEPT)
