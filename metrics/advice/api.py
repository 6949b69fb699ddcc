"""API routes for what a manager could move, and for the simulation of a transfer."""

from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from budgets.api.fields import AccountField, PoolField
from budgets.models import Account, Allocation
from gpuportal.core.api.inputs import Input, parsed
from gpuportal.core.errors import Refused
from metrics.api import WhatIfSerializer
from metrics.what_if.transfers import start_transfer_what_if

from .transfers import advice_for


class LapsingSerializer(serializers.Serializer):
    allocation = serializers.IntegerField(source="balance.allocation.pk")
    account_path = serializers.CharField(source="balance.allocation.account.path")
    last_day = serializers.DateField(source="balance.allocation.period.last_day")
    left_gpu_seconds = serializers.IntegerField(source="balance.left")
    pace_gpus = serializers.FloatField(source="pace")
    lapsing_gpu_seconds = serializers.IntegerField(source="gpu_seconds")


class WaitingAccountSerializer(serializers.Serializer):
    account = serializers.IntegerField(source="account.pk")
    account_path = serializers.CharField(source="account.path")
    weight = serializers.FloatField()
    used_gpus = serializers.FloatField(source="appetite.used", help_text="On average.")
    waiting_gpus = serializers.FloatField(source="appetite.waiting", help_text="On average.")


class ProposedTransferSerializer(serializers.Serializer):
    """`to`, `gpu_hours` and `reason` are what `allocations/{allocation}/transfer/` takes."""

    allocation = serializers.IntegerField(source="allocation.pk")
    account_path = serializers.CharField(source="allocation.account.path")
    to = serializers.CharField(source="to.account.path")
    gpu_hours = serializers.IntegerField()
    reason = serializers.CharField()
    form_url = serializers.CharField(help_text="The path of the portal's form, filled in.")


class AdviceSerializer(serializers.Serializer):
    lapsing = LapsingSerializer(many=True)
    waiting = WaitingAccountSerializer(many=True)
    transfers = ProposedTransferSerializer(many=True)


class AdviceQuery(Input):
    pool = PoolField()


class TransferWhatIfInput(Input):
    to = AccountField()
    gpu_hours = serializers.FloatField(required=False, help_text="By default, all that can be moved.")


@extend_schema(parameters=[AdviceQuery], responses=AdviceSerializer)
@api_view(["GET"])
def advice(request: Request, id: int) -> Response:
    """Among a group's accounts: the hours that will lapse, who waits, and transfers that would help."""
    group = get_object_or_404(Account, pk=id)
    if group.is_project:
        raise Refused(f"{group} is a project. Ask about the group that it is in.")
    pool = parsed(AdviceQuery, request.query_params.dict())["pool"]
    return Response(AdviceSerializer(advice_for(group, pool)).data)


@extend_schema(request=TransferWhatIfInput, responses={202: WhatIfSerializer})
@api_view(["POST"])
def transfer_what_if(request: Any, id: int) -> Response:
    """Start a simulation of the last two weeks with this transfer made. Follow it at `what-ifs/{id}/`."""
    allocation, figures = get_object_or_404(Allocation, pk=id), parsed(TransferWhatIfInput, request.data)
    started = start_transfer_what_if(actor=request.user, allocation=allocation, **figures)
    return Response(WhatIfSerializer(started).data, status.HTTP_202_ACCEPTED)
