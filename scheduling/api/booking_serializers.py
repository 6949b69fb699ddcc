"""What the booking routes accept and answer."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from budgets.api.fields import AccountField, PoolField
from budgets.api.money import MoneySerializer
from budgets.models import Booking
from gpuportal.core.api.inputs import Input
from scheduling.bookings import use
from scheduling.bookings.placing import booked_nodes, missing_gpus
from scheduling.bookings.quotes import BookingQuote

START = "ISO 8601, or as on the page: tue 9:00. With no offset, it is in the portal's time zone."
END = "As `starts_at`, or a length: 8h. A day alone means its end."


class BookingSerializer(serializers.ModelSerializer):
    project_path = serializers.CharField(source="project.path")
    pool = serializers.CharField(source="pool.name")
    requester = serializers.CharField(source="request.requester.username")
    purpose = serializers.CharField(source="request.purpose")
    state = serializers.CharField(help_text="upcoming, active, ended or cancelled")
    span = serializers.CharField(source="terms.span", help_text="Its times in words, in the portal's zone.")
    gpu_seconds = serializers.IntegerField()

    class Meta:
        model = Booking
        fields = [
            *("id", "state", "version", "request", "requester", "purpose", "project", "project_path", "pool"),
            *("gpus", "whole_nodes", "starts_at", "ends_at", "span", "gpu_seconds"),
        ]


class BookingUseSerializer(serializers.Serializer):
    nodes = serializers.SerializerMethodField(help_text="GPUs by node. Empty once it is over.")
    missing_gpus = serializers.SerializerMethodField(help_text="Those that it lacks for some of its time.")
    withheld_gpus = serializers.IntegerField(source="nodes.withheld", help_text="Those that it lacks now.")
    charged_gpu_seconds = serializers.SerializerMethodField(help_text="Less refunds.")
    lacked_gpu_seconds = serializers.SerializerMethodField(help_text="Refunded, as it could not have them.")
    cost = serializers.SerializerMethodField(help_text="Of the charge. Null without a price.")
    used_gpu_seconds = serializers.SerializerMethodField(help_text="By the project's jobs.")

    def get_nodes(self, booking: Booking) -> dict[str, int]:
        return {} if booking.is_over else {node.name: gpus for node, gpus in booked_nodes(booking)}

    def get_missing_gpus(self, booking: Booking) -> int:
        return 0 if booking.is_over else missing_gpus(booking)

    def get_charged_gpu_seconds(self, booking: Booking) -> int:
        return sum(amount for _, amount in use.payers_of(booking))

    def get_lacked_gpu_seconds(self, booking: Booking) -> int:
        return use.refunded_for_lack(booking)

    @extend_schema_field(MoneySerializer(allow_null=True))
    def get_cost(self, booking: Booking) -> Any:
        cost = use.cost_of(booking)
        return cost and MoneySerializer(cost).data

    def get_used_gpu_seconds(self, booking: Booking) -> int:
        return use.used_by_jobs(booking)


class BookingQuoteSerializer(serializers.Serializer):
    gpus = serializers.IntegerField(source="terms.gpus")
    starts_at = serializers.DateTimeField(source="terms.starts_at")
    ends_at = serializers.DateTimeField(source="terms.ends_at")
    span = serializers.CharField(source="terms.span", help_text="Its times in words, in the portal's zone.")
    gpu_seconds = serializers.IntegerField(source="terms.gpu_seconds")
    cost = MoneySerializer(allow_null=True, help_text="Null without a price.")
    obstacles = serializers.ListField(
        child=serializers.CharField(), help_text="Empty if it could be approved."
    )
    nodes = serializers.SerializerMethodField(help_text="GPUs by node, if it were approved now.")
    refunded_until = serializers.DateTimeField(
        allow_null=True, help_text="The last moment to give it back for all of its hours."
    )

    def get_nodes(self, quote: BookingQuote) -> dict[str, int]:
        return {node.name: gpus for node, gpus in quote.nodes}


class ReleaseSerializer(serializers.Serializer):
    booking = BookingSerializer()
    released_gpu_seconds = serializers.IntegerField(source="released")
    refunded_gpu_seconds = serializers.IntegerField(source="refunded")


class FeedSerializer(serializers.Serializer):
    address = serializers.CharField(allow_null=True, help_text="Only in the answer that makes it.")
    created_at = serializers.DateTimeField(allow_null=True, help_text="Null if you have no address.")


def _version(of: str) -> Any:
    return serializers.IntegerField(required=False, help_text=f"Answers 409 if the {of} has changed since.")


class BookingTermsInput(Input):
    project = AccountField()
    pool = PoolField()
    gpus = serializers.IntegerField()
    starts_at = serializers.CharField(help_text=START)
    ends_at = serializers.CharField(help_text=END)
    whole_nodes = serializers.BooleanField(default=False)


class BookingInput(BookingTermsInput):
    purpose = serializers.CharField()


class TimesInput(Input):
    starts_at = serializers.CharField(required=False, help_text=START)
    ends_at = serializers.CharField(required=False, help_text=END)


class BookingFiguresInput(TimesInput):
    """What is left out is as asked, from now on."""

    gpus = serializers.IntegerField(required=False)


class BookingEditInput(BookingFiguresInput):
    whole_nodes = serializers.BooleanField(required=False)
    purpose = serializers.CharField(required=False)
    version = _version("request")


class BookingApprovalInput(BookingFiguresInput):
    reason = serializers.CharField(default="", allow_blank=True)
    version = _version("request")


class ReleaseInput(Input):
    reason = serializers.CharField(default="", allow_blank=True)
    version = _version("booking")
    preview = serializers.BooleanField(default=False, help_text="Say what it would do, and change nothing.")


class ShortenInput(TimesInput, ReleaseInput):
    pass
