"""The route at which a job reports that it has saved."""

from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers, status
from rest_framework.decorators import api_view, authentication_classes, permission_classes
from rest_framework.request import Request
from rest_framework.response import Response

from scheduling.services.saves import has_reported_a_save, note_save


@extend_schema(methods=["GET"], responses=inline_serializer("Saved", {"saved": serializers.BooleanField()}))
@extend_schema(methods=["POST"], request=None, responses={204: None})
@api_view(["GET", "POST"])
@authentication_classes([])
@permission_classes([])
def saved(request: Request, key: str) -> Response:
    """A run has this address in GPUPORTAL_SAVED_URL. It takes no token."""
    if request.method != "POST":
        return Response({"saved": has_reported_a_save(token=key)})
    note_save(token=key)
    return Response(status=status.HTTP_204_NO_CONTENT)
