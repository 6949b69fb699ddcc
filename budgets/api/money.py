"""API routes for prices, the currency and funding codes, and the fields that give a cost."""

from functools import cached_property
from typing import Any

from django.shortcuts import get_object_or_404
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.response import Response
from rest_framework.views import APIView

from budgets.models import Allocation, FundingCode, Price
from budgets.money.amounts import as_price
from budgets.money.funding_codes import in_order
from budgets.money.price_book import PriceBook
from budgets.money.readers import Reader
from budgets.services import funding_codes, prices
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import Input, parsed
from gpuportal.core.errors import require

from .fields import PoolField


def decimal_field(**options: Any) -> serializers.DecimalField:
    """Text in JSON, so that no reader takes it for a float."""
    return serializers.DecimalField(max_digits=None, decimal_places=None, **options)


class MoneySerializer(serializers.Serializer):
    amount = decimal_field()
    currency = serializers.CharField()


class ChargeSerializer(serializers.Serializer):
    gpu_seconds = serializers.IntegerField(help_text="Less refunds.")
    cost = MoneySerializer(allow_null=True, help_text="Null without a price.")


class WithPriceBook:
    """A list has one serializer for all of its rows, and so reads the prices once."""

    @cached_property
    def book(self) -> PriceBook:
        return PriceBook()


class PriceSerializer(WithPriceBook, serializers.ModelSerializer):
    pool = serializers.CharField(source="pool.name")
    per_gpu_hour = serializers.SerializerMethodField()
    currency = serializers.SerializerMethodField()

    class Meta:
        model = Price
        fields = ["id", "pool", "first_day", "per_gpu_hour", "currency"]

    @extend_schema_field(decimal_field())
    def get_per_gpu_hour(self, price: Price) -> str:
        return str(as_price(price.per_gpu_hour, self.get_currency(price)))

    def get_currency(self, price: Price) -> str:
        return self.book.currency_on(price.first_day)


class PriceInput(Input):
    pool = PoolField()
    per_gpu_hour = decimal_field(error_messages={"invalid": "Write a number with a point, such as 2.50."})
    first_day = serializers.DateField(required=False, help_text="Today by default.")
    currency = serializers.CharField(required=False, help_text="Needed with the lab's first price.")


class PriceFilter(filters.FilterSet):
    pool = filters.CharFilter("pool__name")


class PriceViewSet(mixins.ListModelMixin, mixins.DestroyModelMixin, viewsets.GenericViewSet):
    """What a GPU-hour costs. Each price holds from its first day until the pool's next."""

    request: ApiRequest
    queryset = Price.objects.select_related("pool")
    serializer_class = PriceSerializer
    filterset_class = PriceFilter

    @extend_schema(request=PriceInput)
    def create(self, request: ApiRequest) -> Response:
        """It replaces the pool's price with the same first day."""
        price = prices.set_price(actor=request.user, **parsed(PriceInput, request.data))
        return Response(PriceSerializer(price).data, status.HTTP_201_CREATED)

    def perform_destroy(self, instance: Price) -> None:
        prices.remove_price(actor=self.request.user, price=instance)


class CurrencySerializer(Input):
    currency = serializers.CharField(allow_blank=True, help_text="Empty until one is set.")


class CurrencyView(APIView):
    """The currency of all months that are not closed. Changing it converts nothing."""

    serializer_class = CurrencySerializer

    def get(self, request: ApiRequest) -> Response:
        return Response({"currency": PriceBook().currency})

    def patch(self, request: ApiRequest) -> Response:
        prices.set_currency(actor=request.user, **parsed(CurrencySerializer, request.data))
        return self.get(request)


class FundingCodeSerializer(serializers.ModelSerializer):
    class Meta:
        model = FundingCode
        fields = ["first_day", "code"]
        extra_kwargs = {"first_day": {"help_text": "Null is the allocation's start."}}


class FundingCodeInput(Input):
    code = serializers.CharField(allow_blank=True, help_text="Empty is none.")
    first_day = serializers.DateField(
        required=False,
        help_text="Today by default. A first code covers all days that are not closed.",
    )


class FundingCodesView(APIView):
    """An allocation's funding codes, oldest first. A new one takes the place of any later one."""

    @extend_schema(responses=FundingCodeSerializer(many=True))
    def get(self, request: ApiRequest, id: int) -> Response:
        allocation = get_object_or_404(Allocation, pk=id)
        require(
            Reader(request.user).may_read(allocation.account),
            f"The codes of {allocation.account} are for its people and those above it.",
        )
        return Response(FundingCodeSerializer(in_order(allocation.funding_codes.all()), many=True).data)

    @extend_schema(request=FundingCodeInput, responses=FundingCodeSerializer(many=True))
    def post(self, request: ApiRequest, id: int) -> Response:
        allocation, change = get_object_or_404(Allocation, pk=id), parsed(FundingCodeInput, request.data)
        funding_codes.set_funding_code(actor=request.user, allocation=allocation, **change)
        return self.get(request, id)
