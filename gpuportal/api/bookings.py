"""API routes for bookings, the requests for them, and their feed."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response
from rest_framework.views import APIView

from budgets.accounting.booking_terms import BookingTerms
from budgets.api.request_serializers import RequestSerializer
from budgets.filters import BookingFilter
from budgets.models import Booking, BookingFeed, Request
from budgets.services import booking_feeds
from gpuportal.core import clock
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.idempotency import NOT_KEPT
from gpuportal.core.api.inputs import parsed
from gpuportal.core.errors import Conflict
from metrics.api import WhatIfSerializer
from metrics.what_if.bookings import start_booking_what_if
from scheduling.api import booking_serializers as shapes
from scheduling.bookings.quotes import quote_booking
from scheduling.bookings.typed_times import with_times
from scheduling.services.bookings import asking, deciding, releasing


class BookingRequestViewSet(viewsets.GenericViewSet):
    """A request for a booking is read, refused, sent back, withdrawn and commented on at `requests/`."""

    queryset = Request.objects.filter(kind=Request.Kind.BOOKING)
    serializer_class = RequestSerializer

    @extend_schema(request=shapes.BookingInput)
    def create(self, request: ApiRequest) -> Response:
        """Ask for a booking."""
        asked = asking.ask_for_booking(
            actor=request.user, **with_times(parsed(shapes.BookingInput, request.data))
        )
        return Response(RequestSerializer(asked).data, status.HTTP_201_CREATED)

    @extend_schema(request=shapes.BookingEditInput)
    def partial_update(self, request: ApiRequest, pk: str) -> Response:
        """Edit an open request, which sends it to its deciders again."""
        asked, changes = self.get_object(), parsed(shapes.BookingEditInput, request.data)
        changes = with_times(changes, None if "starts_at" in changes else asking.terms_ahead(asked))
        return Response(
            RequestSerializer(asking.edit_booking_request(actor=request.user, request=asked, **changes)).data
        )

    @extend_schema(request=shapes.BookingTermsInput, responses=shapes.BookingQuoteSerializer)
    @action(detail=False, methods=["post"])
    def quote(self, request: ApiRequest) -> Response:
        """How the times are read, what the booking would cost, and what is in its way. Nothing is asked."""
        values = with_times(parsed(shapes.BookingTermsInput, request.data))
        project, pool = values.pop("project"), values.pop("pool")
        quote = quote_booking(project, pool, asking.checked_terms(project, pool, BookingTerms(**values)))
        return Response(shapes.BookingQuoteSerializer(quote).data, headers=NOT_KEPT)

    @extend_schema(responses=shapes.BookingQuoteSerializer)
    @action(detail=True)
    def fit(self, request: ApiRequest, pk: str) -> Response:
        """The quote for an open request, if it were approved now."""
        asked = self.get_object()
        if not asked.is_open:
            raise Conflict(f"This request is {asked.state}.")
        quote = quote_booking(asked.account, asked.pool, deciding.terms_to_approve(asked, clock.now()))
        return Response(shapes.BookingQuoteSerializer(quote).data)

    @extend_schema(request=shapes.BookingApprovalInput, responses={201: shapes.BookingSerializer})
    @action(detail=True, methods=["post"])
    def approve(self, request: ApiRequest, pk: str) -> Response:
        asked = self.get_object()
        decision = with_times(parsed(shapes.BookingApprovalInput, request.data), asked.booking_terms)
        booking = deciding.approve_booking(actor=request.user, request=asked, **decision)
        return Response(shapes.BookingSerializer(booking).data, status.HTTP_201_CREATED)

    @extend_schema(request=shapes.BookingFiguresInput, responses={202: WhatIfSerializer})
    @action(detail=True, methods=["post"], url_path="what-if")
    def what_if(self, request: ApiRequest, pk: str) -> Response:
        """Start a simulation of the last two weeks with this booking. Follow it at `what-ifs/{id}/`."""
        asked = self.get_object()
        figures = with_times(parsed(shapes.BookingFiguresInput, request.data), asked.booking_terms)
        started = start_booking_what_if(actor=request.user, request=asked, **figures)
        return Response(WhatIfSerializer(started).data, status.HTTP_202_ACCEPTED)


class BookingViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Booking.objects.none()
    serializer_class = shapes.BookingSerializer
    filterset_class = BookingFilter

    def get_queryset(self) -> QuerySet[Booking]:
        return Booking.objects.select_related("project", "pool", "request__requester")

    @extend_schema(responses=shapes.BookingUseSerializer)
    @action(detail=True)
    def use(self, request: ApiRequest, pk: str) -> Response:
        """Its nodes, what it has been charged, and what its jobs have used."""
        return Response(shapes.BookingUseSerializer(self.get_object()).data)

    @extend_schema(request=shapes.ShortenInput, responses=shapes.ReleaseSerializer)
    @action(detail=True, methods=["post"])
    def shorten(self, request: ApiRequest, pk: str) -> Response:
        """Let it start later or end sooner. What is released with the pool's notice is refunded."""
        values = with_times(parsed(shapes.ShortenInput, request.data), self.get_object().terms)
        return self._release(releasing.shorten_booking, values)

    @extend_schema(request=shapes.ReleaseInput, responses=shapes.ReleaseSerializer)
    @action(detail=True, methods=["post"], url_path="give-back")
    def give_back(self, request: ApiRequest, pk: str) -> Response:
        """Release all of it that has not passed. What is released with the pool's notice is refunded."""
        return self._release(releasing.give_back_booking, parsed(shapes.ReleaseInput, request.data))

    @extend_schema(request=shapes.ReleaseInput, responses=shapes.ReleaseSerializer)
    @action(detail=True, methods=["post"], url_path="call-off")
    def call_off(self, request: ApiRequest, pk: str) -> Response:
        """For the parent's manager and on-call, with a reason. All that has not passed is refunded."""
        return self._release(releasing.call_off_booking, parsed(shapes.ReleaseInput, request.data))

    def _release(self, service: Callable[..., releasing.Release], values: dict[str, Any]) -> Response:
        is_preview = values.pop("preview")
        release = partial(service, actor=self.request.user, booking=self.get_object(), **values)
        if is_preview:
            return Response(shapes.ReleaseSerializer(releasing.tried(release)).data, headers=NOT_KEPT)
        return Response(shapes.ReleaseSerializer(release()).data)


class BookingFeedView(APIView):
    @extend_schema(responses=shapes.FeedSerializer)
    def get(self, request: ApiRequest) -> Response:
        """Whether you have an address for the iCalendar feed."""
        return _feed_response(request, None)

    @extend_schema(request=None, responses=shapes.FeedSerializer)
    def post(self, request: ApiRequest) -> Response:
        """Make your feed's secret address. The one before it stops working."""
        return _feed_response(request, booking_feeds.make_feed_address(actor=request.user))

    @extend_schema(responses={204: None})
    def delete(self, request: ApiRequest) -> Response:
        booking_feeds.revoke_feed_address(actor=request.user)
        return Response(status=status.HTTP_204_NO_CONTENT)


def _feed_response(request: ApiRequest, address: str | None) -> Response:
    created_at = BookingFeed.objects.filter(user=request.user).values_list("created_at", flat=True).first()
    return Response(
        shapes.FeedSerializer({"address": address, "created_at": created_at}).data, headers=NOT_KEPT
    )
