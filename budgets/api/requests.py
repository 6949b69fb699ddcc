"""API routes for requests."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from budgets import roles
from budgets.filters import RequestFilter
from budgets.models import Request
from budgets.periods import Period
from budgets.services import requests
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import IDEMPOTENCY_KEY, Input, idempotency_key, parsed

from .allocations import AllocationSerializer, allocation_response
from .fields import AmountInput


class RequestSerializer(serializers.ModelSerializer):
    account_path = serializers.CharField(source="account.path")
    pool = serializers.CharField(source="pool.name")
    requester = serializers.CharField(source="requester.username")
    decided_by = serializers.CharField(source="decided_by.username", allow_null=True, default=None)
    weight = serializers.FloatField()

    class Meta:
        model = Request
        fields = [
            *("id", "state", "version", "account", "account_path", "pool", "requester", "created_at"),
            *("first_day", "last_day", "gpu_seconds", "weight", "purpose"),
            *("decided_by", "decided_at", "decision_reason"),
        ]


class RequestInput(AmountInput):
    purpose = serializers.CharField()


class RefusalInput(Input):
    version = serializers.IntegerField(
        required=False, help_text="Answers 409 if the request has changed since."
    )
    reason = serializers.CharField()


class ApprovalInput(RefusalInput):
    """Figures that are left out are granted as asked."""

    reason = serializers.CharField(required=False, allow_blank=True)
    first_day = serializers.DateField(required=False)
    last_day = serializers.DateField(required=False)
    gpu_hours = serializers.FloatField(required=False)


class RequestViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Request.objects.select_related("account", "pool", "requester", "decided_by")
    serializer_class = RequestSerializer
    filterset_class = RequestFilter

    @extend_schema(request=RequestInput, parameters=[IDEMPOTENCY_KEY])
    def create(self, request: ApiRequest) -> Response:
        details = parsed(RequestInput, request.data)
        asked = requests.submit_request(
            actor=request.user, submission_key=idempotency_key(request), **details
        )
        return Response(RequestSerializer(asked).data, status.HTTP_201_CREATED)

    @extend_schema(responses=RequestSerializer(many=True))
    @action(detail=False, pagination_class=None, filterset_class=None)
    def inbox(self, request: ApiRequest) -> Response:
        """The requests that wait for your decision."""
        return Response(RequestSerializer(roles.inbox(request.user), many=True).data)

    @extend_schema(request=ApprovalInput, responses={201: AllocationSerializer})
    @action(detail=True, methods=["post"])
    def approve(self, request: ApiRequest, pk: str) -> Response:
        asked, decision = self.get_object(), parsed(ApprovalInput, request.data)
        period = Period(decision.pop("first_day", asked.first_day), decision.pop("last_day", asked.last_day))
        allocation = requests.approve_request(actor=request.user, request=asked, period=period, **decision)
        return allocation_response(allocation, status.HTTP_201_CREATED)

    @extend_schema(request=RefusalInput)
    @action(detail=True, methods=["post"])
    def refuse(self, request: ApiRequest, pk: str) -> Response:
        requests.refuse_request(
            actor=request.user, request=self.get_object(), **parsed(RefusalInput, request.data)
        )
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def withdraw(self, request: ApiRequest, pk: str) -> Response:
        requests.withdraw_request(actor=request.user, request=self.get_object())
        return self.retrieve(request)
