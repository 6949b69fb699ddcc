"""API routes for monthly statements."""

from datetime import UTC, date
from typing import Any

from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from budgets.models import Account
from budgets.money.exports import exported
from budgets.money.monthly_statements import MonthlyStatement, monthly_statement
from budgets.money.months import parse_month
from budgets.money.price_book import PriceBook
from budgets.money.readers import Reader
from budgets.services import closing_months
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import IdField, Input, parsed
from gpuportal.core.errors import Refused
from gpuportal.core.web import xlsx_export

from .fields import AccountField
from .money import MoneySerializer, decimal_field

MONTH = OpenApiParameter("month", {"type": "string", "example": "2027-03"}, OpenApiParameter.PATH)


class MonthField(serializers.CharField):
    def to_representation(self, value: date) -> str:  # type: ignore[override]
        return f"{value:%Y-%m}"


class MonthSerializer(serializers.Serializer):
    month = MonthField()
    closed_at = serializers.DateTimeField(allow_null=True)
    closes_at = serializers.DateTimeField(allow_null=True, help_text="By itself, unless it is closed first.")


class StatementLineSerializer(serializers.Serializer):
    used_in = MonthField(help_text="If that is an earlier month, the line is a correction.")
    account_path = serializers.CharField()
    allocation = serializers.IntegerField(source="allocation_id")
    pool = serializers.CharField(source="pool_name")
    funding_code = serializers.CharField()
    gpu_seconds = serializers.IntegerField()
    per_gpu_hour = decimal_field(source="price", allow_null=True)
    amount = decimal_field(source="amount.amount")
    currency = serializers.CharField()


class SubtotalSerializer(serializers.Serializer):
    name = serializers.CharField()
    gpu_seconds = serializers.IntegerField()
    totals = MoneySerializer(many=True)


class MonthlyStatementSerializer(serializers.Serializer):
    month = MonthField()
    account = serializers.IntegerField(source="account_id")
    account_name = serializers.CharField(help_text="Its path, or the lab's name.")
    funding_code = serializers.CharField(allow_null=True, help_text="Null is all codes.")
    # In UTC, so that a closed month's answer stays the same if the portal's time zone changes.
    starts_at = serializers.DateTimeField(default_timezone=UTC)
    ends_at = serializers.DateTimeField(default_timezone=UTC)
    time_zone = serializers.CharField()
    closed_at = serializers.DateTimeField(allow_null=True, default_timezone=UTC)
    gpu_seconds = serializers.IntegerField()
    totals = MoneySerializer(many=True, help_text="One, unless a correction is in an earlier currency.")
    by_code = SubtotalSerializer(many=True)
    by_account = SubtotalSerializer(many=True, help_text="For the accounts directly below it.")
    lines = StatementLineSerializer(many=True)


class StatementQuery(Input):
    account = IdField(Account.objects.all(), required=False, help_text="By default, your highest.")
    account_path = AccountField(required=False, help_text="Instead of account.")
    code = serializers.CharField(
        required=False, allow_blank=True, help_text="Only this funding code. Empty is the use without one."
    )


class MonthlyStatementViewSet(viewsets.ViewSet):
    lookup_field = "month"

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """The route says which format it gives, so a call that accepts only CSV is not turned away."""
        return super().perform_content_negotiation(request, force=True)

    @extend_schema(responses=MonthSerializer(many=True))
    def list(self, request: ApiRequest) -> Response:
        """The months that have statements, newest first."""
        book = PriceBook()
        return Response([_month(book, month) for month in reversed(book.months())])

    @extend_schema(parameters=[MONTH, StatementQuery], responses=MonthlyStatementSerializer)
    def retrieve(self, request: ApiRequest, month: str) -> Response:
        return Response(MonthlyStatementSerializer(_statement(request, month)).data)

    @extend_schema(parameters=[MONTH, StatementQuery], responses={(200, "text/csv"): OpenApiTypes.STR})
    @action(detail=True)
    def csv(self, request: ApiRequest, month: str) -> HttpResponseBase:
        return exported(_statement(request, month), "csv")

    @extend_schema(
        parameters=[MONTH, StatementQuery], responses={(200, xlsx_export.CONTENT_TYPE): OpenApiTypes.BINARY}
    )
    @action(detail=True)
    def xlsx(self, request: ApiRequest, month: str) -> HttpResponseBase:
        return exported(_statement(request, month), "xlsx")

    @extend_schema(parameters=[MONTH], request=None, responses=MonthSerializer)
    @action(detail=True, methods=["post"])
    def close(self, request: ApiRequest, month: str) -> Response:
        """Close the month for every account. That cannot be undone."""
        closed = closing_months.close_month(actor=request.user, month=parse_month(month))
        return Response(_month(PriceBook(), closed.month))


def _month(book: PriceBook, month: date) -> object:
    closed = book.calendar.closed.get(month)
    closes_at = None if closed else closing_months.closes_at(book, month)
    return MonthSerializer(
        {"month": month, "closed_at": closed and closed.closed_at, "closes_at": closes_at}
    ).data


def _statement(request: ApiRequest, month: str) -> MonthlyStatement:
    query = parsed(StatementQuery, request.query_params.dict())
    account = query.get("account") or query.get("account_path") or Reader(request.user).highest_account()
    if account is None:
        raise Refused("You are in no account, so you have no statement.", field="account")
    return monthly_statement(
        actor=request.user, account=account, month=parse_month(month), funding_code=query.get("code")
    )
