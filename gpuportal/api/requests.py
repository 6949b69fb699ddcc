"""API routes for requests."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from budgets import permissions
from budgets.accounting.amounts import UNITS, amount_from
from budgets.accounting.capacity import room_in
from budgets.api import request_serializers as shapes
from budgets.api.fields import with_period
from budgets.filters import RequestFilter
from budgets.models import Account, Pool, Request
from budgets.services import decisions, requests
from budgets.services.checks import check_fundable, check_period
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import parsed
from gpuportal.core.errors import Conflict, Refused
from metrics.api import WhatIfSerializer
from metrics.what_if.replays import start_what_if

from .allocations import AllocationSerializer, allocation_response


class RequestViewSet(viewsets.ReadOnlyModelViewSet):
    request: ApiRequest
    queryset = Request.objects.none()
    serializer_class = shapes.RequestSerializer
    filterset_class = RequestFilter

    def get_queryset(self) -> QuerySet[Request]:
        visible = Request.objects.visible_to(self.request.user)
        return visible.select_related("account", "pool", "requester", "decided_by")

    @extend_schema(request=shapes.RequestInput)
    def create(self, request: ApiRequest) -> Response:
        details = parsed(shapes.RequestInput, request.data)
        account = details["account"]
        if not details.get("new_project"):
            check_fundable(account)
        parent = account if details.get("new_project") else account.parent
        if not _convert_amount(details, parent, details["pool"]):
            raise Refused("Give gpu_hours, gpus or percent.", field="gpu_hours")
        asked = requests.submit_request(actor=request.user, **details)
        return Response(self.get_serializer(asked).data, status.HTTP_201_CREATED)

    @extend_schema(request=shapes.EditInput)
    def partial_update(self, request: ApiRequest, pk: str) -> Response:
        """Edit an open request. This sends it, unless it is a draft and `draft` is true."""
        asked = self.get_object()
        changes = with_period(asked.period, parsed(shapes.EditInput, request.data))
        _convert_amount(changes, asked.parent, asked.pool)
        requests.edit_request(actor=request.user, request=asked, **changes)
        return self.retrieve(request)

    @extend_schema(responses=shapes.RequestSerializer(many=True))
    @action(detail=False, pagination_class=None, filterset_class=None)
    def inbox(self, request: ApiRequest) -> Response:
        """The requests that wait for your decision."""
        return Response(self.get_serializer(permissions.inbox(request.user), many=True).data)

    @extend_schema(responses=shapes.RoomSerializer)
    @action(detail=True)
    def room(self, request: ApiRequest, pk: str) -> Response:
        """Whether an open request fits in its parent, and who decides it."""
        asked = self.get_object()
        if not asked.is_open:
            raise Conflict(f"This request is {asked.state}.")
        check_period(asked.period, may_have_begun=True)
        room = room_in(asked.parent, asked.pool, asked.period)
        facts = {
            "room": room,
            "shortfall": room.shortfall(asked.gpu_seconds),
            "deciders": [person.username for person in permissions.deciders_of(asked).people],
        }
        return Response(shapes.RoomSerializer(facts).data)

    @extend_schema(request=shapes.ApprovalInput, responses={201: AllocationSerializer})
    @action(detail=True, methods=["post"])
    def approve(self, request: ApiRequest, pk: str) -> Response:
        asked = self.get_object()
        decision = with_period(asked.period, parsed(shapes.ApprovalInput, request.data))
        allocation = decisions.approve_request(actor=request.user, request=asked, **decision)
        return allocation_response(allocation, status.HTTP_201_CREATED)

    @extend_schema(request=shapes.AnswerInput)
    @action(detail=True, methods=["post"])
    def refuse(self, request: ApiRequest, pk: str) -> Response:
        answer = parsed(shapes.AnswerInput, request.data)
        decisions.refuse_request(actor=request.user, request=self.get_object(), **answer)
        return self.retrieve(request)

    @extend_schema(request=shapes.AnswerInput)
    @action(detail=True, methods=["post"], url_path="ask-for-changes")
    def ask_for_changes(self, request: ApiRequest, pk: str) -> Response:
        answer = parsed(shapes.AnswerInput, request.data)
        decisions.ask_for_changes(actor=request.user, request=self.get_object(), **answer)
        return self.retrieve(request)

    @extend_schema(request=shapes.PassUpInput, responses={201: shapes.RequestSerializer})
    @action(detail=True, methods=["post"], url_path="pass-up")
    def pass_up(self, request: ApiRequest, pk: str) -> Response:
        """Ask the parent's own parent for what is missing. Answers with that new request."""
        asked = self.get_object()
        answer = with_period(asked.period, parsed(shapes.PassUpInput, request.data))
        upward = decisions.pass_up(actor=request.user, request=asked, **answer)
        return Response(self.get_serializer(upward).data, status.HTTP_201_CREATED)

    @extend_schema(request=shapes.FiguresInput, responses={202: WhatIfSerializer})
    @action(detail=True, methods=["post"], url_path="what-if")
    def what_if(self, request: ApiRequest, pk: str) -> Response:
        """Start a simulation of the last two weeks with this request granted.

        Follow it at `what-ifs/{id}/`.
        """
        asked = self.get_object()
        figures = with_period(asked.period, parsed(shapes.FiguresInput, request.data))
        started = start_what_if(actor=request.user, request=asked, **figures)
        return Response(WhatIfSerializer(started).data, status.HTTP_202_ACCEPTED)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def withdraw(self, request: ApiRequest, pk: str) -> Response:
        requests.withdraw_request(actor=request.user, request=self.get_object())
        return self.retrieve(request)

    @extend_schema(responses=shapes.RemarkSerializer(many=True))
    @action(detail=True, filterset_class=None)
    def remarks(self, request: ApiRequest, pk: str) -> Response:
        """Its steps and comments."""
        page = self.paginate_queryset(self.get_object().remarks.select_related("author"))
        return self.get_paginated_response(shapes.RemarkSerializer(page, many=True).data)

    @extend_schema(request=shapes.CommentInput, responses={201: shapes.RemarkSerializer})
    @action(detail=True, methods=["post"])
    def comment(self, request: ApiRequest, pk: str) -> Response:
        text = parsed(shapes.CommentInput, request.data)
        remark = requests.comment(actor=request.user, request=self.get_object(), **text)
        return Response(shapes.RemarkSerializer(remark).data, status.HTTP_201_CREATED)


def _convert_amount(values: dict[str, Any], parent: Account, pool: Pool) -> bool:
    """Leave the amount as `gpu_hours`, however it was given. Return whether it was given."""
    given = {unit: values.pop(unit) for unit in UNITS if unit in values}
    if len(given) > 1:
        raise Refused("Give only one of gpu_hours, gpus and percent.", field="gpu_hours")
    for unit, value in given.items():
        check_period(values["period"])
        values["gpu_hours"] = amount_from(value, unit, room_in(parent, pool, values["period"])).gpu_hours
    return bool(given)
