"""What the request routes accept and answer."""

from datetime import timedelta
from functools import cached_property
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from budgets.accounting import midnights
from budgets.accounting.periods import Period
from budgets.models import Remark, Request
from budgets.money.readers import Reader
from gpuportal.core.api.inputs import Input

from .fields import AccountField, AllocationField, PoolField
from .money import MoneySerializer, WithPriceBook


class RequestSerializer(WithPriceBook, serializers.ModelSerializer):
    """Its funding code is null unless the context has the call, as `request`."""

    account_path = serializers.CharField(source="path")
    pool = serializers.CharField(source="pool.name")
    requester = serializers.CharField(source="requester.username")
    decided_by = serializers.CharField(source="decided_by.username", allow_null=True, default=None)
    weight = serializers.FloatField()
    summary = serializers.CharField(help_text="What is asked, and for when, in words.")
    cost = serializers.SerializerMethodField(help_text="If the hours are used evenly. Null without a price.")
    funding_code = serializers.SerializerMethodField(
        help_text="As asked. Null unless you may read its codes."
    )

    class Meta:
        model = Request
        fields = [
            *("id", "state", "version", "kind", "based_on", "passed_up_from"),
            *("account", "account_path", "new_project", "pool", "requester", "created_at", "sent_at"),
            *("first_day", "last_day", "gpu_seconds", "weight", "purpose", "cost", "funding_code"),
            *("gpus", "starts_at", "ends_at", "whole_nodes", "summary"),
            *("decided_by", "decided_at", "decision_reason"),
            *("by_standing_approval", "waits_because", "escalated_to", "escalated_at"),
            *("allocation", "approved_first_day", "approved_last_day", "approved_gpu_seconds"),
        ]

    @cached_property
    def reader(self) -> Reader | None:
        return Reader(self.context["request"].user) if "request" in self.context else None

    @extend_schema_field(MoneySerializer(allow_null=True))
    def get_cost(self, asked: Request) -> Any:
        cost = self.book.cost_of_request(asked)
        return cost and MoneySerializer(cost).data

    def get_funding_code(self, asked: Request) -> str | None:
        return asked.funding_code if self.reader and self.reader.may_read_code_of(asked) else None


class RemarkSerializer(serializers.ModelSerializer):
    author = serializers.CharField(source="author.username", default="portal")

    class Meta:
        model = Remark
        fields = ["id", "author", "at", "step", "text"]


class RoomSerializer(serializers.Serializer):
    free_weight = serializers.FloatField(source="room.free_weight", help_text="At the tightest moment.")
    most_gpu_seconds = serializers.IntegerField(source="room.most_gpu_seconds")
    shortfall = serializers.CharField(help_text="Why the request does not fit. Empty if it does.")
    deciders = serializers.ListField(child=serializers.CharField())


class AskedInput(Input):
    gpu_hours = serializers.FloatField(required=False)
    gpus = serializers.FloatField(required=False, help_text="Instead of gpu_hours: this many for the period.")
    percent = serializers.FloatField(
        required=False, help_text="Instead of gpu_hours: of the parent's weight."
    )
    purpose = serializers.CharField(required=False, allow_blank=True)
    funding_code = serializers.CharField(
        required=False, allow_blank=True, help_text="The usual one by default."
    )
    draft = serializers.BooleanField(required=False)


class RequestInput(AskedInput):
    account = AccountField(help_text="With `new_project`, the account that it is to be made in.")
    pool = PoolField()
    first_day = serializers.DateField(default=midnights.today, help_text="Today by default.")
    last_day = serializers.DateField(required=False)
    days = serializers.IntegerField(required=False, min_value=1, help_text="Instead of last_day.")
    new_project = serializers.CharField(required=False)
    kind = serializers.ChoiceField(Request.Kind.choices, required=False)
    based_on = AllocationField(required=False, help_text="For a top-up, an extension or a renewal.")

    def validate(self, values: dict[str, Any]) -> dict[str, Any]:
        if ("days" in values) == ("last_day" in values):
            raise serializers.ValidationError({"last_day": "Give either last_day or days."})
        first_day = values.pop("first_day")
        try:
            last_day = values.pop("last_day", None) or first_day + timedelta(days=values.pop("days") - 1)
        except OverflowError:
            raise serializers.ValidationError({"days": "That is too far ahead."}) from None
        return values | {"period": Period(first_day, last_day)}


class VersionInput(Input):
    version = serializers.IntegerField(
        required=False, help_text="Answers 409 if the request has changed since."
    )


class DaysInput(Input):
    first_day = serializers.DateField(required=False)
    last_day = serializers.DateField(required=False)


class EditInput(AskedInput, DaysInput, VersionInput):
    new_project = serializers.CharField(required=False, help_text="Another name for the proposed project.")


class AnswerInput(VersionInput):
    reason = serializers.CharField(default="", allow_blank=True)


class FiguresInput(DaysInput):
    """What is left out is as asked: the same weight, from today on."""

    gpu_hours = serializers.FloatField(required=False)
    take_from = AllocationField(
        required=False, help_text="A sibling's allocation, to be cut by what is missing."
    )


class ApprovalInput(FiguresInput, AnswerInput):
    pass


class PassUpInput(DaysInput, AnswerInput):
    gpu_hours = serializers.FloatField(required=False)


class CommentInput(Input):
    text = serializers.CharField()
